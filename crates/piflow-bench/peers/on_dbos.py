"""The work as a DBOS workflow on SQLite. Usage: on_dbos.py WORK"""

import asyncio
from contextlib import closing
from graphlib import TopologicalSorter

import work
from dbos import DBOS


def run_calls(calls: work.Calls) -> None:
    with closing(work.Echo(calls.server)) as echo:

        @DBOS.step()
        def call(text: str) -> str:
            return echo.call(text)

        @DBOS.workflow()
        def chain(text: str) -> str:
            for _ in range(calls.calls):
                text = call(text)
            return text

        DBOS.launch()
        with work.timed():
            text = chain(work.TEXT)
        calls.check(echo.calls, text)


def layers_of(graph: work.Graph) -> list[tuple[str, ...]]:
    sorter = TopologicalSorter({task.id: task.deps for task in graph.tasks})
    sorter.prepare()
    layers = []
    while layer := sorter.get_ready():
        layers.append(layer)
        sorter.done(*layer)
    return layers


def run_graph(graph: work.Graph) -> None:
    tasks, layers = {task.id: task for task in graph.tasks}, layers_of(graph)
    slots = asyncio.Semaphore(graph.jobs)

    @DBOS.step()
    def run(name: str) -> str:
        return tasks[name].run()

    @DBOS.workflow()
    def in_turn() -> None:
        for name in tasks:
            run(name)

    @DBOS.step()
    async def run_beside_others(name: str) -> str:
        async with slots:
            return await asyncio.to_thread(tasks[name].run)

    # Steps have to start in the same order on recovery, so each layer waits for the last.
    @DBOS.workflow()
    async def in_layers() -> None:
        for layer in layers:
            await asyncio.gather(*map(run_beside_others, layer))

    DBOS.launch()
    with work.timed():
        if len(layers) == len(tasks):
            in_turn()
        else:
            asyncio.run(in_layers())
    graph.check()


DBOS(config={"name": "bench", "system_database_url": "sqlite:///dbos.sqlite", "log_level": "ERROR"})
match work.load():
    case work.Calls() as calls:
        run_calls(calls)
    case work.Graph() as graph:
        run_graph(graph)
DBOS.destroy()
