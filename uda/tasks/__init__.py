"""Instance or semantic segmentation: all that differs between the two."""

from uda.errors import UserError
from uda.tasks.base import Task
from uda.tasks.instance import InstanceTask
from uda.tasks.semantic import SemanticTask

INSTANCE, SEMANTIC = InstanceTask(), SemanticTask()


def find_task(name: str) -> Task:
    tasks: dict[str, Task] = {task.name: task for task in (INSTANCE, SEMANTIC)}
    if name not in tasks:
        raise UserError(f"task must be instance or semantic, not {name!r}.")
    return tasks[name]
