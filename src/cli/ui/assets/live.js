// Keeps the page up to date. The server sends it whole whenever it changes, and this changes only
// what differs, so that the focus, a selection and typed text stay where they are.

/** The server sends something every ten seconds. */
const LONGEST_SILENCE_MS = 25_000;
const TYPING_PAUSE_MS = 120;

/** @type {EventSource | undefined} */
let updates;
/** @type {number | undefined} */
let silence;
/** @type {number | undefined} */
let typing;
/**
 * What the user has chosen in each select, whose options an update may change.
 * @type {Map<HTMLSelectElement, string>}
 */
const choices = new Map();

function connect() {
  updates?.close();
  clearTimeout(silence);
  // A browser allows one server only six connections, so a hidden tab gives its own up.
  if (document.hidden) return;
  updates = new EventSource(location.pathname + location.search);
  updates.onerror = () => showLost(true);
  updates.onmessage = (event) => {
    expectMessage();
    showLost(false);
    /** @type {string | null} */
    const html = JSON.parse(event.data);
    if (html !== null) show(new DOMParser().parseFromString(html, "text/html"));
  };
  expectMessage();
}

function expectMessage() {
  clearTimeout(silence);
  silence = setTimeout(() => {
    showLost(true);
    connect();
  }, LONGEST_SILENCE_MS);
}

/** @param {boolean} isLost */
function showLost(isLost) {
  document.getElementById("lost")?.toggleAttribute("hidden", !isLost);
}

/** @param {Document} page */
function show(page) {
  const focused = document.activeElement;
  document.title = page.title;
  update(document.body, page.body);
  for (const [select, value] of choices) {
    if ([...select.options].some((option) => option.value === value)) select.value = value;
  }
  // An element loses the focus when it moves.
  if (focused instanceof HTMLElement) focused.focus({ preventScroll: true });
}

/**
 * @param {Node} old
 * @param {Node} fresh
 */
function update(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (!(old instanceof Element && fresh instanceof Element)) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    // The user decides what is open.
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  updateChildren(old, fresh);
}

/**
 * Pairs the children by their id, and those without one by their place.
 * @param {Element} old
 * @param {Element} fresh
 */
function updateChildren(old, fresh) {
  const wanted = new Set([...fresh.children].map(keyOf));
  for (const child of [...old.children]) {
    if (child.id && !wanted.has(keyOf(child))) child.remove();
  }
  const byId = new Map([...old.children].filter((it) => it.id).map((it) => [keyOf(it), it]));
  let next = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    const match = next && keyOf(next) === keyOf(child) ? next : byId.get(keyOf(child));
    byId.delete(keyOf(child));
    if (match && match === next) next = next.nextSibling;
    else old.insertBefore(match ?? child, next);
    if (match) update(match, child);
  }
  while (next) {
    const rest = next.nextSibling;
    next.remove();
    next = rest;
  }
}

/** @param {Node} node */
function keyOf(node) {
  return node instanceof Element ? `${node.nodeName}#${node.id}` : node.nodeName;
}

// A search changes the address while it is typed, and the new address brings its own updates.
document.addEventListener("input", ({ target }) => {
  if (!(target instanceof HTMLInputElement) || target.type !== "search") return;
  clearTimeout(typing);
  typing = setTimeout(() => {
    const address = new URL(location.href);
    address.searchParams.delete("page");
    if (target.value) address.searchParams.set(target.name, target.value);
    else address.searchParams.delete(target.name);
    history.replaceState(null, "", address);
    connect();
  }, TYPING_PAUSE_MS);
});
document.addEventListener("change", ({ target }) => {
  if (target instanceof HTMLSelectElement) choices.set(target, target.value);
});
document.addEventListener("visibilitychange", connect);
connect();
