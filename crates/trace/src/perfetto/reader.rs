//! A file as a source of events.

use std::io::{self, Read};

use super::decode::Decoder;
use super::input::Input;
use super::schema::TracePacket;
use crate::event::Event;

pub(crate) struct Reader<R> {
    /// `None` once it has ended or failed.
    input: Option<Input<R>>,
    /// It is used again and again, since making and moving one costs as much as decoding it.
    packet: TracePacket,
    decoder: Decoder,
}

impl<R: Read> Reader<R> {
    /// Fails unless `input` begins as a trace that this release reads.
    pub(crate) fn new(input: R) -> io::Result<Self> {
        let ((input, mut packet), mut decoder) = (Input::open(input)?, Decoder::default());
        decoder.add(&mut packet);
        Ok(Self {
            input: Some(input),
            packet,
            decoder,
        })
    }

    pub(crate) fn next(&mut self) -> io::Result<Option<Event>> {
        while let (true, Some(input)) = (self.decoder.events.is_empty(), &mut self.input) {
            match input.next(&mut self.packet) {
                Ok(true) => self.decoder.add(&mut self.packet),
                Ok(false) => {
                    self.decoder.end_trace(input.is_damaged());
                    self.input = None;
                }
                Err(error) => {
                    self.input = None;
                    return Err(error);
                }
            }
        }
        Ok(self.decoder.events.pop_front())
    }
}
