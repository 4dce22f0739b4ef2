//! `flux-cue ui`: serves the web page until it is interrupted.

use crate::cli::{
    Answer, Result,
    args::{Global, Ui},
    kube::Kube,
    term,
    ui::{Options, Server},
};

pub async fn run(global: &Global, args: &Ui) -> Result {
    let kube = Kube::connect(global).await?;
    let server = Server::bind(args.port).await?;
    let rights = if args.read_only { "read-only" } else { "with your rights" };
    term::step(&format!(
        "serving {}, {rights}, until Ctrl-C; keep this address to yourself",
        kube.name
    ));
    term::data(&format!("{}\n", server.url()))?;
    let options = Options { namespace: global.namespace.clone(), is_read_only: args.read_only };
    server.serve(kube, options).await?;
    Ok(Answer::Yes)
}
