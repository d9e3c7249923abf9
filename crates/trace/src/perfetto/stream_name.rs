//! The name of a stream's track, which is all that the format keeps of its id and its context.

use crate::event::Stream;

/// Perfetto draws the tracks of one name as one, so two streams must not have the same.
pub(super) fn write(stream: Stream, own_name: Option<&str>) -> String {
    let mut name = format!("cuda:{} stream {}", stream.device, stream.id);
    name.extend(
        stream
            .context
            .map(|context| format!(" of context {context}")),
    );
    name.extend(own_name.iter().flat_map(|own| [": ", own]));
    name
}

/// The stream, and the program's name for it.
pub(super) fn read(name: &str, process: u32, device: u32) -> (Stream, Option<&str>) {
    let (ours, own) = name
        .split_once(": ")
        .map_or((name, None), |(ours, own)| (ours, Some(own)));
    let number = |word| ours.split(' ').nth(word)?.parse().ok();
    let stream = Stream {
        process,
        device,
        id: number(2).unwrap_or(0),
        context: number(5),
    };
    (stream, own)
}
