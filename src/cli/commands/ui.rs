//! `flux-cue ui`: serves the web page until it is interrupted.

use kube::config::Kubeconfig;

use crate::cli::{
    Answer, Result,
    args::{Global, Ui},
    kube::Kube,
    term,
    ui::{Options, Server},
};

pub async fn run(global: &Global, args: &Ui) -> Result {
    let kube = Kube::connect(global).await?;
    let cluster = context_name(global).unwrap_or_else(|| kube.server.clone());
    let server = Server::bind(args.port).await?;
    let rights = if args.read_only { "read-only" } else { "with your rights" };
    term::step(&format!(
        "serving {cluster}, {rights}, until Ctrl-C; keep this address to yourself"
    ));
    term::data(&format!("{}\n", server.url()))?;
    let options =
        Options { cluster, namespace: global.namespace.clone(), is_read_only: args.read_only };
    server.serve(kube, options).await?;
    Ok(Answer::Yes)
}

fn context_name(global: &Global) -> Option<String> {
    let file = || global.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from);
    global.context.clone().or_else(|| file().ok()?.current_context)
}
