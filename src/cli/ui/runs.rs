//! Runs the actions that the user has confirmed, and keeps what each has said.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use super::{Changes, action::Action};
use crate::{
    cli::{
        Answer, Error, Result, actions,
        kube::Kube,
        release_diff,
        term::{self, Mark},
    },
    object::NamespacedName,
    runtime::lock,
};

const KEPT: usize = 100;

#[derive(Clone)]
pub struct Run {
    pub instance: NamespacedName,
    pub action: Action,
    pub messages: Vec<(Mark, String)>,
    /// There is none until it has ended.
    pub outcome: Option<Outcome>,
}

#[derive(Clone, Copy)]
pub enum Outcome {
    /// The action was taken. With a no, the instance is not well afterwards.
    Answered(Answer),
    Failed,
}

#[derive(Clone)]
pub struct Runs {
    kube: Arc<Kube>,
    changes: Changes,
    by_number: Arc<Mutex<BTreeMap<u64, Run>>>,
}

impl Runs {
    pub fn new(kube: Arc<Kube>, changes: Changes) -> Self {
        Self { kube, changes, by_number: Arc::default() }
    }

    pub fn get(&self, number: u64) -> Option<Run> {
        lock(&self.by_number).get(&number).cloned()
    }

    /// Returns the run's number. It goes on if the browser leaves, since a rollback that cannot
    /// work must still take its pin back.
    pub fn start(&self, instance: NamespacedName, action: Action) -> u64 {
        term::step(&format!("the page asks for `{}` of CueInstance {instance}", action.command()));
        let run = Run { instance, action, messages: Vec::new(), outcome: None };
        let mut all = lock(&self.by_number);
        let number = all.last_key_value().map_or(1, |(last, _)| last + 1);
        all.insert(number, run.clone());
        if all.len() > KEPT {
            all.pop_first();
        }
        tokio::spawn(self.clone().follow(number, run));
        number
    }

    async fn follow(self, number: u64, run: Run) {
        let runs = self.clone();
        let listener = move |mark, text: &str| runs.update(number, |run| run.say(mark, text));
        let result = term::redirect(listener, perform(&self.kube, &run.instance, run.action)).await;
        self.update(number, |run| {
            if let Err(Error(message)) = &result {
                run.say(Mark::Failure, message);
            }
            run.outcome = Some(result.map_or(Outcome::Failed, Outcome::Answered));
        });
    }

    fn update(&self, number: u64, change: impl FnOnce(&mut Run)) {
        if let Some(run) = lock(&self.by_number).get_mut(&number) {
            change(run);
        }
        self.changes.send_replace(());
    }
}

impl Run {
    /// What is waited for counts only until the next message, as on a terminal.
    fn say(&mut self, mark: Mark, text: &str) {
        self.messages.pop_if(|(last, _)| *last == Mark::Waiting);
        self.messages.push((mark, text.to_owned()));
    }
}

async fn perform(kube: &Kube, name: &NamespacedName, action: Action) -> Result {
    let instance = &kube.instance_at(name).await?;
    action.check(instance)?;
    match action {
        Action::Reconcile { with_source } => actions::reconcile(kube, instance, with_source).await,
        Action::Suspend { reason } => actions::suspend(kube, instance, reason.as_deref()).await,
        Action::Resume => actions::resume(kube, instance).await,
        Action::Approve { digest, ignore_windows } => {
            let plan = actions::approvable(instance, Some(&digest), ignore_windows)?;
            // As with the command, a stored plan that cannot be shown cannot be approved.
            release_diff::of_plan(kube, instance, plan).await?;
            actions::approve(kube, instance, plan, ignore_windows).await
        }
        Action::Rollback { to, .. } => actions::rollback(kube, instance, Some(to)).await,
        Action::Unpin { .. } => actions::unpin(kube, instance).await,
    }
}
