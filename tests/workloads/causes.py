"""Jobs with one planted cause of slowness each, and healthy ones.

The first argument names a job. With "fixed" after it, the job runs without its cause. With
"profile", torch.profiler writes profile.json. It prints its steps, and the seconds of a mean one.

A comment marks the line of each cause. Slow launches have none, since all of a step's lines launch.
"""

import io
import sys
import time

IS_FIXED = "fixed" in sys.argv[2:]
WARM_UP = 2


def run(step, steps, wait):
    for number in range(steps):
        if number == WARM_UP:
            wait()
            start = time.perf_counter()
        step(number)
    wait()
    print(steps, (time.perf_counter() - start) / (steps - WARM_UP))


def run_torch(step, steps):
    import torch

    if "profile" not in sys.argv[2:]:
        return run(step, steps, torch.cuda.synchronize)
    with torch.profiler.profile() as profiler:
        run(step, steps, torch.cuda.synchronize)
    profiler.export_chrome_trace("profile.json")


def graphed(function):
    import torch

    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        function()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph):
        function()
    return graph.replay


class Trainer:
    def __init__(self, width, batch, length, layers=4):
        import torch

        layer = torch.nn.TransformerEncoderLayer(width, 8, 4 * width, 0, batch_first=True)
        self.model = torch.nn.TransformerEncoder(layer, layers).cuda().bfloat16()
        self.optimizer = torch.optim.AdamW(self.model.parameters(), fused=True, capturable=True)
        self.batch = torch.randn(batch, length, width, device="cuda", dtype=torch.bfloat16)

    def step(self, batch=None):
        self.optimizer.zero_grad()
        loss = self.model(self.batch if batch is None else batch).square().mean()
        loss.backward()
        self.optimizer.step()
        return loss


def training_healthy():
    trainer = Trainer(1024, 64, 512)
    run_torch(lambda _: trainer.step().item(), 100)


def training_launches():
    trainer = Trainer(256, 8, 64)
    step = graphed(trainer.step) if IS_FIXED else trainer.step
    run_torch(lambda _: step(), 200)


def training_waits():
    """It logs three statistics of each gradient."""
    import torch

    trainer = Trainer(1024, 32, 512)

    def step(_):
        trainer.step()
        gradients = [it.grad for it in trainer.model.parameters()]
        for statistic in (torch.norm, torch.max, torch.min):
            for gradient in gradients:
                value = statistic(gradient)
                if not IS_FIXED:
                    value.item()  # training_waits

    run_torch(step, 100)


def training_copies():
    trainer = Trainer(1024, 32, 512, layers=2)
    batch = trainer.batch.float() if IS_FIXED else trainer.batch.float().cpu()
    run_torch(lambda _: trainer.step(batch.cuda().bfloat16()), 100)  # training_copies


def training_allocations():
    """The spare buffers keep its cost well above a tenth of the step on a fast host too."""
    import torch

    trainer = Trainer(1024, 32, 512)

    def step(_):
        buffers = [torch.empty(1 << 23, device="cuda") for _ in range(40)]
        trainer.step()
        buffers.clear()
        if not IS_FIXED:
            torch.cuda.empty_cache()  # training_allocations

    run_torch(step, 100)


def training_loading():
    trainer = Trainer(1024, 32, 512)

    def step(_):
        if not IS_FIXED:
            time.sleep(0.008)  # training_loading
        trainer.step().item()

    run_torch(step, 100)


def training_checkpoints():
    import torch

    trainer = Trainer(1024, 32, 512, layers=2)

    def step(number):
        trainer.step()
        if number % 50 == 49 and not IS_FIXED:
            torch.save(trainer.model.state_dict(), io.BytesIO())
            time.sleep(0.2)  # training_checkpoints

    run_torch(step, 320)


class Decoder:
    """It makes one token at a time, with a cache of keys and values."""

    def __init__(self, width, batch, layers=12):
        import torch

        def weights(*shape):
            return torch.randn(*shape, device="cuda", dtype=torch.bfloat16) / width**0.5

        self.embedding = weights(32_000, width)
        self.layers = [
            (
                weights(width, width),
                weights(2, batch, 16, 512, width // 16),
                weights(width, 4 * width),
                weights(4 * width, width),
            )
            for _ in range(layers)
        ]
        self.token = torch.zeros(batch, dtype=torch.long, device="cuda")

    def step(self, check=lambda _: None):
        from torch.nn import functional

        state = self.embedding[self.token]
        for query, (keys, values), up, down in self.layers:
            heads = (state @ query).view(len(state), 16, 1, -1)
            check(heads)
            attended = functional.scaled_dot_product_attention(heads, keys, values)
            check(attended)
            state = functional.layer_norm(state + attended.view_as(state), state.shape[1:])
            check(state)
            state = state + functional.gelu(state @ up) @ down
            check(state)
        self.token.copy_((state @ self.embedding.T).argmax(-1))


def tokens_healthy():
    decoder = Decoder(4096, 64)
    replay = graphed(decoder.step)
    run_torch(lambda _: (replay(), decoder.token.tolist()), 300)


def tokens_launches():
    decoder = Decoder(512, 1)
    step = graphed(decoder.step) if IS_FIXED else decoder.step
    run_torch(lambda _: (step(), decoder.token.item()), 500)


def tokens_waits():
    """It looks for NaNs four times in each layer.

    The waits must dwarf the few percent that the power limit takes from a GPU that never idles.
    """
    decoder = Decoder(4096, 192)

    def check(state):
        is_bad = state.isnan().any()
        return is_bad if IS_FIXED else bool(is_bad)  # tokens_waits

    run_torch(lambda _: decoder.step(check), 300)


def small_graph(side):
    import torch

    values = torch.randn(side, side, device="cuda", dtype=torch.bfloat16)
    total = torch.zeros((), device="cuda")
    return graphed(lambda: total.copy_((values @ values).tanh().sum())), total


def graphs_healthy():
    replay, _ = small_graph(8192)
    run_torch(lambda _: replay(), 1000)


def graphs_waits():
    replay, total = small_graph(2048)

    def step(_):
        replay()
        if not IS_FIXED:
            total.item()  # graphs_waits

    run_torch(step, 10_000)


def graphs_loading():
    replay, _ = small_graph(8192)

    def step(_):
        replay()
        if not IS_FIXED:
            time.sleep(0.003)  # graphs_loading

    run_torch(step, 400)


class JaxTrainer:
    def __init__(self, width, batch, is_compiled=True):
        import jax
        import jax.numpy as jnp

        def loss(layers, batch):
            for layer in layers:
                batch = jnp.tanh(batch @ layer)
            return jnp.square(batch).mean()

        def update(layers, batch):
            value, gradients = jax.value_and_grad(loss)(layers, batch)
            return [layer - 0.01 * it for layer, it in zip(layers, gradients)], value

        key = jax.random.key(0)
        self.layers = [jax.random.normal(key, (width, width)) / width**0.5 for _ in range(4)]
        self.batch = jax.random.normal(key, (batch, width))
        self.update = jax.jit(update) if is_compiled else update

    def step(self, batch=None):
        self.layers, loss = self.update(self.layers, self.batch if batch is None else batch)
        return loss

    def run(self, step, steps):
        run(step, steps, lambda: self.layers[0].block_until_ready())


def jax_healthy():
    trainer = JaxTrainer(4096, 8192)
    trainer.run(lambda _: trainer.step(), 150)


def jax_short():
    """Its autotuning has more kernels than its steps have, and takes longer."""
    trainer = JaxTrainer(4096, 8192)
    trainer.run(lambda _: trainer.step(), 25)


def jax_launches():
    trainer = JaxTrainer(256, 256, is_compiled=IS_FIXED)
    trainer.run(lambda _: trainer.step(), 200)


def jax_waits():
    trainer = JaxTrainer(1024, 2048)

    def step(_):
        loss = trainer.step()
        if not IS_FIXED:
            float(loss)  # jax_waits

    trainer.run(step, 2000)


def jax_blocking():
    trainer = JaxTrainer(1024, 4096)

    def step(_):
        loss = trainer.step()
        if not IS_FIXED:
            loss.block_until_ready()  # jax_blocking

    trainer.run(step, 2000)


def jax_loading():
    trainer = JaxTrainer(4096, 4096)

    def step(_):
        trainer.step()
        if not IS_FIXED:
            time.sleep(0.012)  # jax_loading

    trainer.run(step, 150)


globals()[sys.argv[1]]()
