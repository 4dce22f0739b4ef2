//! `flux-cue delete`: deletes what `flux-cue apply` has applied under a name.

use std::io::{IsTerminal, Write};

use tokio_util::sync::CancellationToken;

use crate::{
    api::{DeletionPolicy, Spec},
    cli::{
        Answer, Result,
        applying::TerminalSupervisor,
        args::{Delete, Global},
        inventory::{ConfigMapInventory, load_peers},
        kube::Kube,
        term,
    },
    redact::Redactor,
    runtime::blocking,
    text::short_list,
};

pub async fn run(global: &Global, args: &Delete) -> Result {
    let kube = Kube::connect(global).await?;
    let stored = ConfigMapInventory::open(&kube, &args.name).await?;
    if !stored.exists() {
        return Err(format!(
            "nothing was applied as {} with -n {}; give the -n that `apply` had. \
             A CueInstance is deleted with kubectl",
            args.name, kube.namespace
        )
        .into());
    }
    if !args.yes
        && !confirm(&format!("Delete {}?", short_list(stored.inventory.entries.keys()))).await?
    {
        term::warn("nothing was deleted");
        return Ok(Answer::No);
    }
    load_peers(&kube).await?;
    let spec = Spec { deletion_policy: Some(DeletionPolicy::Delete), ..Spec::default() };
    let supervisor =
        TerminalSupervisor::new(&kube, stored, Redactor::default(), CancellationToken::new());
    supervisor.delete_all(&spec).await?;
    term::done(&format!("{} is deleted", args.name));
    Ok(Answer::Yes)
}

async fn confirm(question: &str) -> Result<bool> {
    if !std::io::stdin().is_terminal() {
        return Err("there is no terminal to ask on; pass --yes".into());
    }
    write!(std::io::stderr(), "{} [y/N] ", term::plain(question))?;
    let answer = blocking(|| std::io::stdin().lines().next()).await.transpose()?;
    Ok(answer.is_some_and(|answer| matches!(&*answer.trim().to_lowercase(), "y" | "yes")))
}
