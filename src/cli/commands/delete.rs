//! `flux-cue delete`: deletes what `flux-cue apply` has applied under a name.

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
        && !term::confirm(&format!("Delete {}?", short_list(stored.inventory.entries.keys())))
            .await?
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
