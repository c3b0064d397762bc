//! A thread that owns a blocking driver's connection, and keeps the driver's panics to itself.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;

use tokio::sync::oneshot;

type Job<C> = Box<dyn FnOnce(&mut C) + Send>;

thread_local! {
    static IS_WORKER: Cell<bool> = const { Cell::new(false) };
}

/// Set once nobody waits for the worker any more.
#[derive(Clone, Default)]
pub(super) struct Abandoned(Arc<AtomicBool>);

impl Abandoned {
    pub(super) fn is_set(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

pub(super) struct Worker<C> {
    jobs: mpsc::Sender<Job<C>>,
    pub abandoned: Abandoned,
}

impl<C: 'static> Worker<C> {
    /// `None` if `open` panicked.
    pub(super) async fn start(
        open: impl FnOnce(Abandoned) -> Result<C, String> + Send + 'static,
    ) -> Option<Result<Self, String>> {
        let (jobs, queue) = mpsc::channel::<Job<C>>();
        let (report, opened) = oneshot::channel();
        let worker = Self { jobs, abandoned: Abandoned::default() };
        let abandoned = worker.abandoned.clone();
        thread::spawn(move || {
            IS_WORKER.set(true);
            match open(abandoned) {
                Ok(mut connection) => {
                    drop(report.send(Ok(())));
                    for job in queue {
                        if !survives(|| job(&mut connection)) {
                            break;
                        }
                    }
                }
                Err(cause) => drop(report.send(Err(cause))),
            }
        });
        Some(opened.await.ok()?.map(|()| worker))
    }

    pub(super) async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut C) -> super::Result<T> + Send + 'static,
    ) -> super::Result<T> {
        let (report, done) = oneshot::channel();
        drop(self.jobs.send(Box::new(move |connection| drop(report.send(job(connection))))));
        done.await.unwrap_or_else(|_| Err(super::broken("its driver crashed")))
    }
}

impl<C> Drop for Worker<C> {
    fn drop(&mut self) {
        self.abandoned.0.store(true, Ordering::Relaxed);
    }
}

/// A worker's panic becomes an error, so it must not print or have a UI give up the terminal.
#[cfg(feature = "oracle")]
pub(super) fn contain_panics() {
    static ONCE: std::sync::Once = std::sync::Once::new();
    ONCE.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !IS_WORKER.get() {
                usual(info);
            }
        }));
    });
}

/// Runs `job`, and says whether it ended without a panic.
///
/// Oracle's statements unwrap a lock when they are dropped, so a panic that poisoned it would abort
/// smidge. A lock that is taken during unwinding is never poisoned, so the job runs in a destructor.
fn survives(job: impl FnOnce()) -> bool {
    struct OnDrop<F: FnOnce()>(Option<F>);

    impl<F: FnOnce()> Drop for OnDrop<F> {
        fn drop(&mut self) {
            self.0.take().into_iter().for_each(|work| work());
        }
    }

    let mut has_survived = false;
    let run = OnDrop(Some(|| has_survived = panic::catch_unwind(AssertUnwindSafe(job)).is_ok()));
    drop(panic::catch_unwind(AssertUnwindSafe(|| {
        let _run = run;
        panic::resume_unwind(Box::new(()))
    })));
    has_survived
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::*;

    struct Statement<'c>(&'c Mutex<oneshot::Sender<()>>);

    impl Drop for Statement<'_> {
        fn drop(&mut self) {
            drop(self.0.lock().unwrap());
        }
    }

    #[tokio::test]
    async fn a_panic_under_the_drivers_lock_is_an_error_and_closes_the_connection() {
        let (socket, closed) = oneshot::channel();
        let worker = Worker::start(|_| Ok(Mutex::new(socket))).await.unwrap().unwrap();
        let crash = worker.run::<()>(|client| {
            let statement = Statement(client);
            let _locked = statement.0.lock();
            panic!("an unknown message")
        });
        let error = crash.await.unwrap_err();
        assert!(error.0.contains("its driver crashed"), "{error}");
        closed.await.unwrap_err();
    }
}
