# This program was learnt from recordings. Edit it freely: learning again only adds the functions that it lacks.
# `predict()` hands a call to the world model. So does any exception, or any new argument, in a `@learnt` function.


@learnt
def get_project(project_id):
    project = db.get("projects", project_id)
    if project is None:
        fail(f"Project {project_id} not found")
    return project


@learnt
def create_task(title, project_id):
    if not title.strip():
        predict()
    project = db.get("projects", project_id)
    if project is None:
        fail(f"Project {project_id} not found")
    tasks = db.find("tasks", {"project_id": project_id})
    if len(tasks) > 4:
        predict()
    the_tasks = db.find("tasks", {"title": title, "project_id": project_id})
    if len(the_tasks) != 0:
        predict()
    tasks_2 = db.find("tasks")
    number = max([int(each) for each in tasks_2], default=0) + 1
    if db.find("tasks", {"title": title}):
        predict()
    new_task = {"id": number, "title": title, "status": "open", "project_id": project_id, "tags": []}
    db.put("tasks", number, new_task)
    return {"id": number, "created": True}


@learnt
def get_task(task_id):
    task = db.get("tasks", task_id)
    if task is None:
        fail(f"Task {task_id} not found")
    return task


@learnt
def tag_task(task_id, tag):
    if not tag.strip():
        predict()
    task = db.get("tasks", task_id)
    if task is None:
        fail(f"Task {task_id} not found")
    if tag in task["tags"]:
        fail(f"Task {task_id} already has the tag {tag}")
    if len(task["tags"]) > 1 or (task["tags"] + [tag]) != sorted(task["tags"] + [tag]):
        predict()
    new_task = task | {"tags": task["tags"] + [tag]}
    db.put("tasks", task_id, new_task)
    return new_task


@learnt
def finish_task(task_id, hours):
    if hours <= 0 or hours > 9:
        predict()
    task = db.get("tasks", task_id)
    if task is None:
        fail(f"Task {task_id} not found")
    if task["status"] == "done":
        fail(f"Task {task_id} is already done")
    if task["status"] != "open":
        predict()
    project = db.get("projects", task["project_id"])
    if project is None or hours >= project["hours"]:
        predict()
    new_task = task | {"status": "done"}
    new_project = project | {"hours": hours + project["hours"]}
    db.put("tasks", task_id, new_task)
    db.put("projects", task["project_id"], new_project)
    return {"ok": True}


@learnt
def list_tasks(status=None, page=None):
    if status not in (None, "done", "open"):
        predict()
    tasks = [each for each in db.find("tasks").values() if status is None or each["status"] == status]
    the_page = tasks[((page or 1) - 1) * 5 : (page or 1) * 5]
    return {
        "items": [{"id": task["id"], "title": task["title"]} for task in the_page],
        "total": len(tasks),
        "has_more": len(tasks) > ((page or 1) * 5)
    }


@learnt
def delete_task(task_id):
    task = db.get("tasks", task_id)
    if task is None:
        fail(f"Task {task_id} not found")
    db.delete("tasks", task_id)
    return {"deleted": task_id}
