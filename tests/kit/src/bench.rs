//! `make bench`. Each party gets a control plane of its own, one after the other.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::{Duration, Instant},
};

use kit::{Api, Controller, Daemon, Flux, Plane, RUNTIME, condition, merge, pack, run};
use serde_json::{Value, json};

const CONCURRENT: usize = 4;
/// Each timing is the median of so many revisions.
const ROUNDS: usize = 3;
const RESOURCES: [&str; 4] = ["serviceaccounts", "services", "deployments", "ingresses"];

/// Flux's own benchmark shape. `version` changes every object.
fn objects(name: &str, version: usize) -> [Value; 4] {
    let object = |api_version: &str, kind: &str, rest: Value| {
        let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": "default", "labels": {"version": format!("v{version}")}}});
        merge(&mut object, &rest);
        object
    };
    let container = json!({"name": "app", "image": format!("app:{version}"), "ports": [{"name": "http", "containerPort": 8080}], "resources": {"limits": {"memory": "64Mi"}}});
    let pods = json!({"metadata": {"labels": {"app": "app"}}, "spec": {"serviceAccountName": name, "containers": [container]}});
    [
        object("v1", "ServiceAccount", json!({})),
        object(
            "v1",
            "Service",
            json!({"spec": {"selector": {"app": "app"}, "ports": [{"port": 80, "targetPort": "http", "protocol": "TCP"}]}}),
        ),
        object(
            "apps/v1",
            "Deployment",
            json!({"spec": {"selector": {"matchLabels": {"app": "app"}}, "template": pods}}),
        ),
        object(
            "networking.k8s.io/v1",
            "Ingress",
            json!({"spec": {"defaultBackend": {"service": {"name": name, "port": {"number": 80}}}}}),
        ),
    ]
}

fn module(body: &str) -> Vec<(&'static str, String)> {
    vec![
        (
            "cue.mod/module.cue",
            "module: \"example.com/app\"\nlanguage: version: \"v0.16.0\"".into(),
        ),
        ("app.cue", format!("package app\n{body}")),
    ]
}

fn app(version: usize) -> Vec<(&'static str, String)> {
    module(&format!(
        "_name: string @tag(name)\nout: {}",
        json!(objects("NAME", version)).to_string().replace("\"NAME\"", "_name")
    ))
}

fn write(files: &[(&str, String)]) -> tempfile::TempDir {
    let directory = tempfile::tempdir().unwrap();
    fs::create_dir(directory.path().join("cue.mod")).unwrap();
    files.iter().for_each(|(name, text)| fs::write(directory.path().join(name), text).unwrap());
    directory
}

fn timed(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

fn median(samples: impl Iterator<Item = f64>) -> f64 {
    let mut samples: Vec<_> = samples.collect();
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

fn row(figure: &str, result: String) {
    println!("| {figure} | {result} |");
}

struct Bench {
    api: Api,
    flux: Flux,
    plane: Plane,
    revisions: AtomicUsize,
}

impl Bench {
    fn new() -> Self {
        let plane = Plane::start().with_crds();
        Self {
            api: plane.api("default"),
            flux: Flux::start(),
            plane,
            revisions: AtomicUsize::new(0),
        }
    }

    fn controller(&self, binaries: &Path) -> Controller {
        Controller::start(
            Command::new(binaries.join("cue-controller")).arg(format!("--concurrent={CONCURRENT}")),
            &self.plane.kubeconfig(&self.plane.tokens[1]),
        )
    }

    fn create(&self, kind: &str, name: &str, fields: Value) {
        let (api_version, interval) = if kind == "CueInstance" {
            ("cue.contrib.flux.io/v1alpha1", "10s")
        } else {
            ("kustomize.toolkit.fluxcd.io/v1", "1h")
        };
        let mut spec = json!({"interval": interval, "timeout": "10m", "prune": true, "sourceRef": {"kind": "GitRepository", "name": "source"}});
        merge(&mut spec, &fields);
        self.api.try_apply(&json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})).unwrap();
    }

    fn apps(&self, count: usize, more: impl Fn(usize) -> Value) {
        for index in 0..count {
            let mut fields = json!({"expressions": ["out"], "tags": [{"name": "name", "value": format!("app-{index}")}]});
            merge(&mut fields, &more(index));
            self.create("CueInstance", &format!("app-{index}"), fields);
        }
    }

    fn publish(&self, files: &[(&str, String)]) -> String {
        let revision = format!("main@sha1:{:040x}", self.revisions.fetch_add(1, Relaxed));
        self.flux.publish(&self.api, "GitRepository/source", &revision, &pack(files));
        revision
    }

    /// The seconds from a new revision until so many objects of the kind are Ready with it.
    fn revise(&self, kind: &str, count: usize, files: &[(&str, String)]) -> f64 {
        let path = self.api.path(&format!("{kind}/"));
        let listed = self.api.send("GET", &format!("{path}?limit=1"), "json", "").unwrap();
        let url = format!(
            "{}{path}?watch=true&resourceVersion={}",
            self.plane.url,
            listed["metadata"]["resourceVersion"].as_str().unwrap()
        );
        let mut watch = RUNTIME
            .block_on(async {
                self.plane.http().get(url).bearer_auth(&self.plane.tokens[0]).send().await
            })
            .unwrap();
        timed(|| {
            let (revision, mut ready, mut buffer) =
                (self.publish(files), HashSet::new(), Vec::new());
            while ready.len() < count {
                let part = RUNTIME.block_on(async {
                    tokio::time::timeout(Duration::from_secs(300), watch.chunk()).await
                });
                buffer.extend(part.expect("nothing is happening").unwrap().unwrap());
                while let Some(end) = buffer.iter().position(|byte| *byte == b'\n') {
                    let object = serde_json::from_slice::<Value>(buffer.drain(..=end).as_slice())
                        .unwrap()["object"]
                        .take();
                    if object["status"]["lastAppliedRevision"] == revision
                        && condition(&object, "Ready")["status"] == "True"
                    {
                        ready.insert(object["metadata"]["name"].to_string());
                    }
                }
            }
        })
    }

    /// The resource of each request that the controller made during the work, watches aside.
    fn requests(&self, work: impl FnOnce()) -> Vec<String> {
        let log = self.plane.directory.join("audit.log");
        // Events trail the work a little.
        let pause = || std::thread::sleep(Duration::from_secs(2));
        pause();
        let start = fs::metadata(&log).unwrap().len() as usize;
        work();
        pause();
        let text = fs::read_to_string(log).unwrap();
        let entries = text[start..]
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok())
            .filter(|entry| entry["verb"] != "watch");
        entries
            .map(|entry| entry["objectRef"]["resource"].as_str().unwrap_or_default().to_owned())
            .collect()
    }

    /// The median time of a revision that changes everything, and its requests for each object.
    fn rounds(
        &self,
        kind: &str,
        count: usize,
        files: impl Fn(usize) -> Vec<(&'static str, String)>,
    ) -> (f64, f64) {
        self.revise(kind, count, &files(0));
        let mut seconds = 0.0;
        let requests = self.requests(|| {
            seconds = median((1..=ROUNDS).map(|version| self.revise(kind, count, &files(version))))
        });
        (seconds, requests.len() as f64 / (ROUNDS * count * 4) as f64)
    }
}

fn peak_mebibytes(pid: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    status
        .lines()
        .find_map(|line| {
            line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse::<f64>().ok()
        })
        .unwrap()
        / 1024.0
}

/// Of the process, and of the children that it has reaped.
fn cpu_seconds(pid: &str) -> [f64; 2] {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let ticks: Vec<f64> =
        stat.split(' ').skip(13).take(4).map(|field| field.parse().unwrap()).collect();
    [ticks[0] + ticks[1], ticks[2] + ticks[3]].map(|ticks| ticks / 100.0)
}

fn memory(controller: &Controller) -> String {
    format!("{:.0} MiB", peak_mebibytes(&controller.pid().to_string()))
}

fn floor(count: usize) -> f64 {
    let bench = Bench::new();
    let api = bench.api.with_token(&bench.plane.tokens[1]);
    let round = |version| {
        let (directory, next) = (write(&app(version)), AtomicUsize::new(0));
        let work = || {
            for index in std::iter::repeat_with(|| next.fetch_add(1, Relaxed))
                .take_while(|index| *index < count)
            {
                let exported = run(
                    Command::new("cue")
                        .args(["export", "-e", "out", "-t", &format!("name=app-{index}")])
                        .current_dir(&directory),
                    "",
                );
                serde_json::from_str::<Vec<Value>>(&exported)
                    .unwrap()
                    .iter()
                    .for_each(|object| drop(api.try_apply(object).unwrap()));
            }
        };
        timed(|| std::thread::scope(|scope| (0..CONCURRENT).for_each(|_| drop(scope.spawn(work)))))
    };
    round(0);
    median((1..=ROUNDS).map(round))
}

fn peer(program: &Path, count: usize) -> f64 {
    let bench = Bench::new();
    let kubeconfig = bench.plane.directory.join("peer");
    fs::write(&kubeconfig, bench.plane.kubeconfig(&bench.plane.tokens[1]).to_string()).unwrap();
    let mut command = Command::new(program);
    command
        .args([&format!("--concurrent={CONCURRENT}"), "--metrics-addr=0", "--health-addr=0"])
        .env("KUBECONFIG", kubeconfig);
    let daemon = Daemon::start(&command, &bench.plane.directory.join("peer.log"));
    (0..count).for_each(|index| {
        bench.create(
            "Kustomization",
            &format!("app-{index}"),
            json!({"nameSuffix": format!("-{index}")}),
        )
    });
    let files = |version| {
        let manifests = objects("app", version)
            .map(|object| serde_saphyr::to_string(&object).unwrap())
            .join("---\n");
        vec![("app.yaml", manifests), ("kustomization.yaml", "resources: [app.yaml]".to_owned())]
    };
    // One round, since it takes minutes.
    bench.revise("Kustomization", count, &files(0));
    let mut seconds = 0.0;
    let requests =
        bench.requests(|| seconds = bench.revise("Kustomization", count, &files(1))).len() as f64
            / (count * 4) as f64;
    row(
        "kustomize-controller",
        format!(
            "{seconds:.1} s, {:.0} MiB, {requests:.2} requests per object",
            peak_mebibytes(&daemon.pid())
        ),
    );
    seconds
}

fn fleet(binaries: &Path, count: usize, in_depth: bool) -> f64 {
    let bench = Bench::new();
    let mut controller = bench.controller(binaries);
    bench.apps(count, |_| json!({}));
    let (seconds, requests) = bench.rounds("CueInstance", count, app);
    // Creating the instances, and the revisions after it, cost about the same.
    let [own, children] = cpu_seconds(&controller.pid().to_string())
        .map(|seconds| seconds * 1e3 / ((ROUNDS + 1) * count) as f64);
    row(
        &format!("{count} instances, new revision"),
        format!("{seconds:.1} s, {}, {requests:.2} requests per object", memory(&controller)),
    );
    if !in_depth {
        return seconds;
    }
    row(
        "CPU for each instance and revision",
        format!("{own:.1} ms in the controller, {children:.1} ms in `cue`"),
    );
    let (builds, downloads) = (controller.builds(), bench.flux.downloads());
    let idle = bench.requests(|| std::thread::sleep(Duration::from_secs(30)));
    row(
        "Idle for three intervals",
        format!(
            "{} requests, {} downloads, {} builds",
            idle.len(),
            bench.flux.downloads() - downloads,
            controller.builds() - builds
        ),
    );

    let unrelated = [app(ROUNDS), vec![("README.md", "text".into())]].concat();
    let requests = bench.requests(|| _ = bench.revise("CueInstance", count, &unrelated));
    row(
        "A commit that changes no object",
        format!(
            "{} requests for applied objects",
            requests.iter().filter(|resource| RESOURCES.contains(&resource.as_str())).count()
        ),
    );

    let undo = |index: usize| {
        let name = format!("{}/app-{index}", ["Service", "Deployment"][index % 2]);
        bench.api.patch(&name, json!({"metadata": {"labels": {"version": "edited"}}}));
        timed(|| while bench.api.object(&name)["metadata"]["labels"]["version"] == "edited" {})
    };
    let mut times: Vec<_> = (0..count.min(300)).map(undo).collect();
    times.sort_by(f64::total_cmp);
    row(
        "Drift undone",
        format!(
            "median {:.0} ms, p99 {:.0} ms",
            times[times.len() / 2] * 1e3,
            times[times.len() * 99 / 100] * 1e3
        ),
    );

    controller.kill();
    let mut restart = 0.0;
    let requests = bench.requests(|| {
        controller = bench.controller(binaries);
        restart = timed(|| {
            while controller
                .metric(r#"cue_controller_stage_duration_seconds_count{stage="rollout"}"#)
                < count as f64
            {
                std::thread::sleep(Duration::from_millis(500));
            }
        });
    });
    row(
        "Restart, until every object is checked",
        format!("{restart:.1} s, {} requests", requests.len()),
    );
    seconds
}

fn with_policy(binaries: &Path, count: usize) -> f64 {
    let bench = Bench::new();
    let controller = bench.controller(binaries);
    let schema = "#Policy: {metadata: {labels!: version!: =~\"^v\", ...}, ...}";
    bench.flux.publish(&bench.api, "GitRepository/platform", "1", &pack(&module(schema)));
    let spec = json!({"sourceRef": {"kind": "GitRepository", "name": "platform", "namespace": "default"}, "schema": "#Policy", "mode": "Fail"});
    bench.api.try_apply(&json!({"apiVersion": "cue.contrib.flux.io/v1alpha1", "kind": "CuePolicy", "metadata": {"name": "all"}, "spec": spec})).unwrap();
    bench.apps(count, |_| json!({}));
    let (seconds, _) = bench.rounds("CueInstance", count, app);
    assert_eq!(condition(&bench.api.object("CueInstance/app-0"), "Validated")["status"], "True");
    row("With one CuePolicy on all", format!("{seconds:.1} s, {}", memory(&controller)));
    seconds
}

fn chain(binaries: &Path) {
    let bench = Bench::new();
    let _controller = bench.controller(binaries);
    bench.apps(10, |index| json!({"dependsOn": index.checked_sub(1).map(|previous| json!([{"name": format!("app-{previous}")}]))}));
    row("A `dependsOn` chain of ten", format!("{:.2} s", bench.rounds("CueInstance", 10, app).0));
}

/// So many copies of one of the four objects.
fn many(count: usize, which: usize, version: usize) -> Vec<(&'static str, String)> {
    let object = objects("NAME", version)[which].to_string().replace("\"NAME\"", r#""app-\(i)""#);
    module(&format!(
        "import \"list\"\nout: [for i in list.Range(0, {count}, 1) {{{object}}}]\n#Policy: {{metadata: {{labels!: version!: =~\"^v\", ...}}, ...}}"
    ))
}

fn large(binaries: &Path, count: usize) {
    let bench = Bench::new();
    let controller = bench.controller(binaries);
    bench.create("CueInstance", "large", json!({"expressions": ["out"]}));
    let (seconds, _) = bench.rounds("CueInstance", 1, |version| many(count, 2, version));
    row(
        &format!("{count} Deployments in one instance, new revision"),
        format!("{seconds:.1} s, {}", memory(&controller)),
    );
}

fn build(binaries: &Path) {
    let bench = Bench::new();
    let controller = bench.controller(binaries);
    // The closed gate keeps the API server from competing for the cores.
    bench.create("CueInstance", "large", json!({"expressions": ["out"], "validate": {"schema": "#Policy", "type": "all"}, "gates": [{"name": "never", "expr": "false"}]}));
    let spent = || {
        ["build", "policy"].map(|stage| {
            controller
                .metric(&format!("cue_controller_stage_duration_seconds_sum{{stage=\"{stage}\"}}"))
        })
    };
    let round = |version| {
        let (files, before) = (many(1000, 2, version), spent());
        let revision = bench.publish(&files);
        bench
            .api
            .await_object("CueInstance/large", |it| it["status"]["lastBuiltRevision"] == revision);
        let (after, directory) = (spent(), write(&files));
        let plain = timed(|| {
            drop(run(Command::new("cue").args(["export", "-e", "out"]).current_dir(&directory), ""))
        });
        [plain, after[0] - before[0], after[0] - before[0] + after[1] - before[1]]
    };
    let rounds: Vec<_> = (0..9).map(round).collect();
    let [plain, ours, judged] =
        [0, 1, 2].map(|column| median(rounds.iter().map(|round| round[column])) * 1e3);
    row(
        "Build of 1000 Deployments",
        format!(
            "{ours:.0} ms, {:.2} times `cue export` ({plain:.0} ms); with policy {judged:.0} ms, {:.2} times",
            ours / plain,
            judged / plain
        ),
    );
}

fn chart(title: &str, bars: &[(&str, f64)]) -> String {
    let longest = bars.iter().map(|(_, seconds)| *seconds).fold(0.0, f64::max);
    let rows = bars.iter().enumerate().map(|(index, (name, seconds))| {
        let (y, width, colour) = (40 + index * 32, seconds / longest * 400.0, if *name == "cue-controller" { "#326ce5" } else { "#9aa4b1" });
        format!(
            "<text x='170' y='{0}' text-anchor='end'>{name}</text><rect x='180' y='{y}' width='{width:.0}' height='22' fill='{colour}'/><text x='{1:.0}' y='{0}'>{seconds:.1} s</text>\n",
            y + 16,
            186.0 + width
        )
    });
    let (height, rows) = (48 + bars.len() * 32, rows.collect::<String>());
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='660' height='{height}' font-family='sans-serif' font-size='14'>\n<rect width='100%' height='100%' fill='white'/><text x='12' y='24' font-weight='bold'>{title}</text>\n{rows}</svg>\n"
    )
}

pub fn measure(binaries: &Path) {
    let count = std::env::var("INSTANCES").map_or(1000, |text| text.parse().unwrap());
    println!("| Figure | Result |\n|---|---|");
    let floor = floor(count);
    row("The floor", format!("{floor:.1} s"));
    let ours = fleet(binaries, count, true);
    row("Against the floor", format!("{:.2} times", ours / floor));
    let mut bars = vec![("floor", floor), ("cue-controller", ours)];
    row("Against no policy", format!("{:.2} times", with_policy(binaries, count) / ours));
    if let Some(program) = std::env::var_os("KUSTOMIZE_CONTROLLER").map(PathBuf::from) {
        let peer = peer(&program, count);
        row("Against kustomize-controller", format!("{:.2} times faster", peer / ours));
        bars.push(("kustomize-controller", peer));
    }
    fleet(binaries, count / 10, false);
    [count / 2, count * 5].into_iter().for_each(|objects| large(binaries, objects));
    chain(binaries);
    build(binaries);
    let file = binaries.join("performance.svg");
    fs::write(
        &file,
        chart(&format!("From a new revision until {count} instances are Ready"), &bars),
    )
    .unwrap();
    eprintln!("The chart is {}", file.display());
}
