//! Keeps the run's data out of Temporal. A payload goes to the store, and Temporal gets its hash,
//! unless it is a few bare numbers. So the workflow sees whole records, and its history none.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};

use futures::future::{BoxFuture, try_join_all};
use piflow_core::digest::Digest;
use piflow_engine::sync::lock;
use temporalio_common::data_converters::{
    PayloadCodec, PayloadConversionError, SerializationContextData,
};
use temporalio_common::protos::temporal::api::common::v1::Payload;

use crate::store::{Store, blob};

/// Marks a payload whose data is the hash of its real data.
const STORED: &str = "piflow-stored";
/// Payloads this small come again and again, such as a job's standing.
const LARGEST_REMEMBERED: usize = 64;
const MOST_REMEMBERED: usize = 1024;

#[derive(Clone)]
pub struct Codec {
    store: Store,
    remembered: Arc<Mutex<HashMap<Digest, Vec<u8>>>>,
}

type Converted = BoxFuture<'static, Result<Vec<Payload>, PayloadConversionError>>;

impl Codec {
    pub fn new(store: Store) -> Self {
        Self { store, remembered: Arc::default() }
    }

    async fn stow(&self, mut payload: Payload) -> io::Result<Payload> {
        if payload.data.len() <= LARGEST_REMEMBERED && !payload.data.contains(&b'"') {
            return Ok(payload);
        }
        let digest = Digest::of(&payload.data);
        let content = std::mem::replace(&mut payload.data, serde_json::to_vec(&digest)?);
        if !self.remembered().contains_key(&digest) {
            let small = (content.len() <= LARGEST_REMEMBERED).then(|| content.clone());
            self.store.write(&blob(digest), content).await?;
            small.into_iter().for_each(|content| self.remember(digest, content));
        }
        payload.metadata.insert(STORED.into(), Vec::new());
        Ok(payload)
    }

    async fn fetch(&self, mut payload: Payload) -> io::Result<Payload> {
        if payload.metadata.remove(STORED).is_none() {
            return Ok(payload);
        }
        let digest: Digest = serde_json::from_slice(&payload.data)?;
        if let Some(data) = self.remembered().get(&digest).cloned() {
            return Ok(Payload { data, ..payload });
        }
        let found = self.store.read(&blob(digest)).await?.filter(|it| Digest::of(it) == digest);
        let data = found.ok_or_else(|| {
            io::Error::other(format!(
                "the store lacks {digest}; does every machine use the same one?"
            ))
        })?;
        if data.len() <= LARGEST_REMEMBERED {
            self.remember(digest, data.clone());
        }
        Ok(Payload { data, ..payload })
    }

    fn remember(&self, digest: Digest, content: Vec<u8>) {
        let mut remembered = self.remembered();
        if remembered.len() == MOST_REMEMBERED {
            remembered.clear();
        }
        remembered.insert(digest, content);
    }

    fn remembered(&self) -> MutexGuard<'_, HashMap<Digest, Vec<u8>>> {
        lock(&self.remembered)
    }
}

impl PayloadCodec for Codec {
    fn encode(&self, _: &SerializationContextData, payloads: Vec<Payload>) -> Converted {
        let codec = self.clone();
        Box::pin(async move {
            try_join_all(payloads.into_iter().map(|it| codec.stow(it))).await.map_err(failed)
        })
    }

    fn decode(&self, _: &SerializationContextData, payloads: Vec<Payload>) -> Converted {
        let codec = self.clone();
        Box::pin(async move {
            try_join_all(payloads.into_iter().map(|it| codec.fetch(it))).await.map_err(failed)
        })
    }
}

fn failed(error: io::Error) -> PayloadConversionError {
    PayloadConversionError::EncodingError(error.into())
}
