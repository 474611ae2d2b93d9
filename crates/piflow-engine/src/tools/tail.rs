//! The end of a process's stderr, for the message that explains its failure.

use crate::secrets::Secrets;

/// More is kept than shown, so that a secret across the cut is still whole when it is masked.
const KEPT_BYTES: usize = 16 << 10;
const SHOWN_BYTES: usize = 2 << 10;

#[derive(Default)]
pub(crate) struct Tail(Vec<u8>);

impl Tail {
    pub fn push(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
        if self.0.len() > 2 * KEPT_BYTES {
            self.0.drain(..self.0.len() - KEPT_BYTES);
        }
    }

    pub fn shown(&self, secrets: &Secrets) -> String {
        let text = String::from_utf8_lossy(&self.0);
        let text = secrets.mask(&text);
        text[text.ceil_char_boundary(text.len().saturating_sub(SHOWN_BYTES))..].trim().into()
    }
}
