//! The shapes that nearly every command needs, derived beforehand: deriving them takes several
//! times as long as loading a small workflow. The test below writes the files.

use std::any::TypeId;

use super::Shape;
use crate::flow::authoring::FlowFile;
use crate::template::authoring::{MetaFile, NodeFile};

pub fn of<T: 'static>() -> Option<Shape> {
    let stored = [
        (TypeId::of::<NodeFile>(), include_str!("node.json")),
        (TypeId::of::<MetaFile>(), include_str!("meta.json")),
        (TypeId::of::<FlowFile>(), include_str!("flow.json")),
    ];
    let (_, text) = stored.into_iter().find(|(id, _)| *id == TypeId::of::<T>())?;
    Some(serde_json::from_str(text).expect("bug: a stored shape does not parse"))
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    use super::*;

    #[test]
    fn the_stored_shapes_are_those_of_the_types() {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/source/shape");
        let mut stale = Vec::new();
        for (name, shape) in [
            ("node.json", Shape::derive::<NodeFile>()),
            ("meta.json", Shape::derive::<MetaFile>()),
            ("flow.json", Shape::derive::<FlowFile>()),
        ] {
            let text = serde_json::to_string(&shape).unwrap();
            if fs::read_to_string(folder.join(name)).unwrap() != text {
                fs::write(folder.join(name), text).unwrap();
                stale.push(name);
            }
        }
        assert!(stale.is_empty(), "{stale:?} did not match the types, and have been written anew");
    }
}
