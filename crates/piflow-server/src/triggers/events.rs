//! Starts the flows that listen for a step's `emit`.

use std::sync::{Arc, OnceLock, Weak};

use piflow_core::plan::Trigger;
use piflow_engine::flow::{Emission, Listeners};

use crate::Kind;
use crate::queue::{Origin, Queue, order};

/// It is made before the queue, whose runs call it.
#[derive(Default)]
pub struct Events(OnceLock<Weak<Queue>>);

impl Events {
    pub fn connect(&self, queue: &Arc<Queue>) {
        self.0.get_or_init(|| Arc::downgrade(queue));
    }
}

impl Listeners for Events {
    fn emit(&self, emission: &Emission<'_>) -> Result<(), String> {
        let queue = self.0.get().and_then(Weak::upgrade).ok_or("the server is stopping")?;
        let (loaded, mut refusals) = (queue.catalog.current(), Vec::new());
        let listens =
            |it: &Trigger| matches!(it, Trigger::Event { event } if event == emission.event);
        for (plan, _) in loaded.active().filter(|(_, flow)| listens(&flow.trigger)) {
            let id = emission.run_id(&plan.name);
            let accepted = queue.accept(Origin::Event, Some(&format!("event {id}")), || {
                let start =
                    order::of_flow(&queue, plan, &id, |it| it.admit_payload(emission.payload))?;
                Ok(emission.hand_to(start))
            });
            match accepted {
                Ok(_) => {}
                Err(error) if error.kind == Kind::Invalid => {
                    refusals.push(format!("`{}` refuses it: {error}", plan.name));
                }
                Err(error) => return Err(error.message),
            }
        }
        // Otherwise the run would be green, and the event lost.
        let named = loaded.flows.iter().filter(|it| it.event.as_deref() == Some(emission.event));
        refusals.extend(named.filter_map(|it| Some(it.runnable().err()?.message)));
        if refusals.is_empty() { Ok(()) } else { Err(refusals.join("; ")) }
    }
}
