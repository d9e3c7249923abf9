"""Prints a trace's slices as Perfetto would draw them, by the schema in Perfetto's own package.

It fails on what Perfetto would count as an error: an unknown track or name, or an unpaired end.
"""

import json
import sys
import zlib
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from google.protobuf.unknown_fields import UnknownFieldSet
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import BuiltinClock, Trace, TrackEvent

OUR_FIELDS = {7700, 7701}


def check_known(message: Any) -> None:
    for field, value in message.ListFields():
        if field.message_type:
            for inner in value if field.is_repeated else [value]:
                assert not len(UnknownFieldSet(inner)), inner
                check_known(inner)


def packets(data: bytes) -> Iterator[Any]:
    for packet in Trace.FromString(data).packet:
        assert {field.field_number for field in UnknownFieldSet(packet)} <= OUR_FIELDS
        check_known(packet)
        if packet.compressed_packets:
            yield from packets(zlib.decompress(packet.compressed_packets))
        else:
            assert packet.trusted_packet_sequence_id == 1
            yield packet


def resolve(kind: str, entry: Any, interned: dict[str, dict[int, Any]]) -> Any:
    if kind == "callstacks":
        assert entry.frame_ids
        return [interned["frames"][it] for it in entry.frame_ids]
    if kind == "frames":
        function = interned["function_names"][entry.function_name_id]
        return [interned["source_paths"][entry.source_path_iid], entry.line_number, function]
    return entry.name if hasattr(entry, "name") else entry.str.decode()


def draw(data: bytes) -> dict[str, Any]:
    tracks: dict[int, str] = {}
    interned: dict[str, dict[int, Any]] = defaultdict(dict)
    events = []
    clocks: dict[str, int] = {}
    own_clock = None
    for packet in packets(data):
        if packet.sequence_flags & packet.SEQ_INCREMENTAL_STATE_CLEARED:
            interned = defaultdict(dict)
        if packet.HasField("trace_packet_defaults"):
            own_clock = BuiltinClock.Name(packet.trace_packet_defaults.timestamp_clock_id)
        for clock in packet.clock_snapshot.clocks:
            clocks[BuiltinClock.Name(clock.clock_id)] = clock.timestamp
        # A frame refers to the texts that come with it.
        fields = sorted(packet.interned_data.ListFields(), key=lambda it: it[0].name == "frames")
        for field, entries in fields:
            for entry in entries:
                interned[field.name][entry.iid] = resolve(field.name, entry, interned)
        if packet.HasField("track_descriptor"):
            it = packet.track_descriptor
            assert not it.parent_uuid or it.parent_uuid in tracks
            thread = f"thread {it.thread.tid}" if it.HasField("thread") else ""
            tracks[it.uuid] = it.name or it.process.process_name or thread
        if packet.HasField("track_event"):
            event = packet.track_event
            assert event.track_uuid in tracks
            assert not own_clock or own_clock in clocks
            assert not event.name_iid or event.name_iid in interned["event_names"]
            events.append((packet.timestamp, event, interned))

    slices: list[dict[str, Any]] = []
    stacks: dict[int, list[dict[str, Any]]] = defaultdict(list)
    counters = defaultdict(list)
    flows: dict[int, int] = {}
    # Perfetto's sort is stable too.
    for time, event, interned in sorted(events, key=lambda it: it[0]):
        stack = stacks[event.track_uuid]
        if event.type == TrackEvent.TYPE_COUNTER:
            counters[tracks[event.track_uuid]].append(event.double_counter_value)
        elif event.type == TrackEvent.TYPE_SLICE_END:
            ended = stack.pop()
            ended["duration"] = time - ended["start"]
        else:
            keys = interned["debug_annotation_names"]
            texts = interned["debug_annotation_string_values"]
            drawn = {
                "name": event.name or interned["event_names"][event.name_iid],
                "category": interned["event_categories"][event.category_iids[0]],
                "track": tracks[event.track_uuid],
                "lane": event.track_uuid,
                "start": time,
                "duration": 0,
                "parent": stack[-1]["name"] if stack else None,
                "from": next((flows[it] for it in event.flow_ids if it in flows), None),
                "stack": interned["callstacks"][event.callstack_iid] if event.callstack_iid else [],
                "args": {
                    keys[it.name_iid]: texts.get(it.string_value_iid, it.string_value)
                    or it.uint_value
                    for it in event.debug_annotations
                },
            }
            flows.update((it, len(slices)) for it in event.flow_ids)
            slices.append(drawn)
            if event.type == TrackEvent.TYPE_SLICE_BEGIN:
                stack.append(drawn)
    assert not any(stacks.values())
    return {
        "tracks": list(tracks.values()),
        "slices": slices,
        "counters": counters,
        "ids": [*tracks, *flows],
        "clock": own_clock,
        "clocks": clocks,
    }


with open(sys.argv[1], "rb") as file:
    json.dump(draw(file.read()), sys.stdout)
