"""The work as a LangGraph graph with the SQLite checkpointer. Usage: on_langgraph.py WORK"""

from contextlib import closing
from typing import TypedDict

import work
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph


class Chain(TypedDict):
    text: str
    left: int


class Nothing(TypedDict):
    """Tasks hand each other files, so the graph needs no state."""


def configure(steps: int, jobs: int) -> RunnableConfig:
    return {
        "configurable": {"thread_id": "bench"},
        "recursion_limit": steps + 1,
        "max_concurrency": jobs,
    }


def run_calls(calls: work.Calls, saver: SqliteSaver) -> None:
    with closing(work.Echo(calls.server)) as echo:

        def call(state: Chain) -> Chain:
            return {"text": echo.call(state["text"]), "left": state["left"] - 1}

        # A loop over one node, since a checkpoint grows with the number of nodes.
        builder = StateGraph(Chain).add_node(call).add_edge(START, "call")
        builder.add_conditional_edges("call", lambda state: "call" if state["left"] else END)
        graph = builder.compile(checkpointer=saver)
        start: Chain = {"text": work.TEXT, "left": calls.calls}
        with work.timed():
            # By default a checkpoint is written while the next call is already under way.
            end = graph.invoke(start, configure(calls.calls, 2), durability="sync")
        calls.check(echo.calls, end["text"])


def run_graph(tasks: work.Graph, saver: SqliteSaver) -> None:
    builder = StateGraph(Nothing)

    def add(task: work.Task) -> None:
        def run(state: Nothing) -> None:
            task.run()

        builder.add_node(task.id, run)
        builder.add_edge(task.deps if len(task.deps) > 1 else (task.deps or [START])[0], task.id)

    for task in tasks.tasks:
        add(task)
    graph = builder.compile(checkpointer=saver)
    with work.timed():
        graph.invoke({}, configure(len(tasks.tasks), tasks.jobs))
    tasks.check()


with SqliteSaver.from_conn_string("langgraph.sqlite") as saver:
    saver.setup()
    match work.load():
        case work.Calls() as calls:
            run_calls(calls, saver)
        case work.Graph() as tasks:
            run_graph(tasks, saver)
