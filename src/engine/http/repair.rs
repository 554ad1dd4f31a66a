//! The one turn in which a model may put its answer right.

use crate::base::text;

const MAX_FAULT_BYTES: usize = 1000;

pub fn request(fault: &str) -> String {
    format!(
        "That answer cannot be used: {}\n\nGive the whole answer again, in the format that was asked for and \
         with nothing around it. Leave out none of its points. If you could not read something, say so in \
         the answer (under `unreviewed`, where the format has it), and do not report it as sound.",
        text::head(fault, MAX_FAULT_BYTES)
    )
}
