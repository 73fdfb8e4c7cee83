"""The Python peer: the same job in Quix Streams, exactly once. It has an environment of its own."""

import os
import sys
from pathlib import Path

import msgspec
from quixstreams import Application, State
from quixstreams.state.memory import MemoryStore

from ops.bench.baselines.single import Single
from paynopay_contracts.events import DebitRequest, Posting
from paynopay_engine.worker.heap import keep_memory_warm


def main(bundle: Path, folder: Path) -> None:
    name, single = os.environ["PAYNOPAY_NAME"], Single(bundle)
    parse = msgspec.json.Decoder(DebitRequest | Posting).decode

    def take(value: bytes, state: State) -> bytes | None:
        stored = state.get_bytes("account")
        # An account's first message is its year of history, sent before the measurement.
        stored, decision = (value, None) if stored is None else single.take(parse(value), stored)
        state.set_bytes("account", stored)
        return decision

    app = Application(
        broker_address=os.environ["PAYNOPAY_KAFKA"],
        consumer_group=name,
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        state_dir=folder / name,
        consumer_extra_config={"fetch.queue.backoff.ms": 10},
        producer_extra_config={"compression.type": "lz4", "linger.ms": 100},
        loglevel="WARNING",
    )
    # It has no public setting for this. Its changelog topic still makes the store durable.
    app._state_manager._default_store_type = MemoryStore
    stream = app.dataframe(app.topic(f"{name}.events", value_deserializer="bytes"))
    stream = stream.apply(take, stateful=True)
    stream.filter(bool).to_topic(app.topic(f"{name}.decisions", value_serializer="bytes"))
    keep_memory_warm()
    print("serving from", flush=True)
    app.run()


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
