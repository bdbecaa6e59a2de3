version: 1
servers:
  tools:
    domain: mcp
    tools: world.tools.tools.json
    program: world.tools.py
    changes:
      create_task:
        - projects
        - tasks
      tag_task:
        - tasks
      finish_task:
        - projects
        - tasks
      delete_task:
        - projects
        - tasks
    examples:
      - tool: create_task
        arguments:
          title: dial ladder
          project_id: 3
        given:
          - 'Data: {"id": 3, "title": "Fix the dial", "status": "done", "project_id": 1, "tags": ["anchor"]}'
          - 'Data: {"id": 3, "name": "Dial", "hours": 30}'
          - 'Data: {"id": 1, "name": "Basket", "hours": 10}'
          - 'Data: {"id": 1, "title": "Fix the basket", "status": "open", "project_id": 2, "tags": ["anchor"]}'
        observation: '{"id": 13, "created": true}'
      - tool: create_task
        arguments:
          title: kettle ferry
          project_id: 1
        given:
          - 'Data: {"id": 1, "title": "Fix the basket", "status": "open", "project_id": 2, "tags": ["anchor"]}'
          - 'Data: {"id": 1, "name": "Basket", "hours": 10}'
          - 'Data: {"id": 2, "name": "Cedar", "hours": 20}'
          - 'Data: {"id": 2, "title": "Fix the cedar", "status": "open", "project_id": 3, "tags": []}'
        observation: '{"id": 12, "created": true}'
      - tool: create_task
        arguments:
          title: harbor gravel
          project_id: 2
        given:
          - 'Data: {"id": 2, "title": "Fix the cedar", "status": "open", "project_id": 3, "tags": []}'
          - 'Data: {"id": 2, "name": "Cedar", "hours": 20}'
          - 'Data: {"id": 3, "name": "Dial", "hours": 30}'
          - 'Data: {"id": 3, "title": "Fix the dial", "status": "done", "project_id": 1, "tags": ["anchor"]}'
          - 'Since: create_task(title="ember cedar", project_id=3)'
        observation: '{"id": 14, "created": true}'
      - tool: create_task
        arguments:
          title: ember anchor
          project_id: 9
        given:
          - 'Data: {"id": 9, "title": "Fix the kettle", "status": "done", "project_id": 1, "tags": ["anchor"]}'
          - 'Data: {"id": 1, "name": "Basket", "hours": 10}'
          - 'Data: {"id": 1, "title": "Fix the basket", "status": "open", "project_id": 2, "tags": ["anchor"]}'
        error: true
        observation: Project 9 not found
      - tool: delete_task
        arguments:
          task_id: 1
        given:
          - 'Data: {"id": 1, "title": "Fix the basket", "status": "open", "project_id": 2, "tags": ["anchor"]}'
          - 'Data: {"id": 1, "name": "Basket", "hours": 10}'
          - 'Data: {"id": 2, "name": "Cedar", "hours": 20}'
          - 'Data: {"id": 2, "title": "Fix the cedar", "status": "open", "project_id": 3, "tags": []}'
        observation: '{"deleted": 1}'
      - tool: delete_task
        arguments:
          task_id: 10
        given:
          - 'Data: {"id": 10, "title": "Fix the ladder", "status": "open", "project_id": 2, "tags": []}'
          - 'Data: {"id": 2, "name": "Cedar", "hours": 20}'
          - 'Data: {"id": 2, "title": "Fix the cedar", "status": "open", "project_id": 3, "tags": []}'
        observation: '{"deleted": 10}'
      - tool: delete_task
        arguments:
          task_id: 12
        given:
          - 'Data: {"id": 12, "title": "Fix the needle", "status": "done", "project_id": 1, "tags": []}'
          - 'Data: {"id": 1, "name": "Basket", "hours": 10}'
          - 'Data: {"id": 1, "title": "Fix the basket", "status": "open", "project_id": 2, "tags": ["anchor"]}'
          - 'Data: {"items": [{"id": 11, "title": "Fix the magnet"}, {"id": 12, "title": "Fix the needle"}, {"id": 13, "title": "ferry ember"}], "total": 13, "has_more": false}'
        observation: '{"deleted": 12}'
      - tool: delete_task
        arguments:
          task_id: 2
        given:
          - 'Data: {"id": 2, "title": "Fix the cedar", "status": "open", "project_id": 3, "tags": []}'
          - 'Data: {"id": 2, "name": "Cedar", "hours": 20}'
          - 'Data: {"id": 3, "name": "Dial", "hours": 30}'
          - 'Data: {"id": 3, "title": "Fix the dial", "status": "done", "project_id": 1, "tags": ["anchor"]}'
          - 'Since: create_task(title="island cedar", project_id=2)'
        observation: '{"deleted": 2}'
      - tool: delete_task
        arguments:
          task_id: 9
        given:
          - 'Data: {"id": 9, "title": "Fix the kettle", "status": "done", "project_id": 1, "tags": ["anchor"]}'
          - 'Data: {"id": 1, "name": "Basket", "hours": 10}'
          - 'Data: {"id": 1, "title": "Fix the basket", "status": "open", "project_id": 2, "tags": ["anchor"]}'
          - 'Data: {"items": [{"id": 3, "title": "Fix the dial"}, {"id": 6, "title": "Fix the gravel"}, {"id": 9, "title": "Fix the kettle"}, {"id": 12, "title": "Fix the needle"}], "total": 4, "has_more": false}'
        observation: '{"deleted": 9}'
      - tool: delete_task
        arguments:
          task_id: 84
        given: []
        error: true
        observation: Task 84 not found
      - tool: finish_task
        arguments:
          task_id: 7
          hours: 9
        given:
          - 'Data: {"id": 7, "title": "Fix the harbor", "status": "open", "project_id": 2, "tags": ["anchor"]}'
          - 'Data: {"id": 2, "name": "Cedar", "hours": 20}'
          - 'Data: {"id": 2, "title": "Fix the cedar", "status": "open", "project_id": 3, "tags": []}'
        observation: '{"ok": true}'
      - tool: finish_task
        arguments:
          task_id: 7
          hours: 7
        given:
          - 'Data: {"id": 7, "title": "Fix the harbor", "status": "open", "project_id": 2, "tags": ["anchor"]}'
          - 'Data: {"id": 2, "name": "Cedar", "hours": 20}'
          - 'Data: {"id": 2, "title": "Fix the cedar", "status": "open", "project_id": 3, "tags": []}'
          - 'Since: create_task(title="basket needle", project_id=2)'
        observation: '{"ok": true}'
      - tool: finish_task
        arguments:
          task_id: 7
          hours: 3
        given:
          - 'Data: {"id": 7, "title": "Fix the harbor", "status": "open", "project_id": 2, "tags": ["anchor"]}'
          - 'Data: {"id": 2, "name": "Cedar", "hours": 20}'
          - 'Data: {"id": 2, "title": "Fix the cedar", "status": "open", "project_id": 3, "tags": []}'
          - 'Data: {"items": [{"id": 1, "title": "Fix the basket"}, {"id": 2, "title": "Fix the cedar"}, {"id": 4, "title": "Fix the ember"}, {"id": 5, "title": "Fix the ferry"}, {"id": 7, "title": "Fix the harbor"}], "total": 9, "has_more": true}'
        observation: '{"ok": true}'
      - tool: finish_task
        arguments:
          task_id: 12
          hours: 1
        given:
          - 'Data: {"id": 12, "title": "Fix the needle", "status": "done", "project_id": 1, "tags": []}'
          - 'Data: {"id": 1, "name": "Basket", "hours": 10}'
          - 'Data: {"id": 1, "title": "Fix the basket", "status": "open", "project_id": 2, "tags": ["anchor"]}'
        error: true
        observation: Task 12 is already done
      - tool: finish_task
        arguments:
          task_id: 9
          hours: 4
        given:
          - 'Data: {"id": 9, "title": "Fix the kettle", "status": "done", "project_id": 1, "tags": ["anchor"]}'
          - 'Data: {"id": 1, "name": "Basket", "hours": 10}'
          - 'Data: {"id": 1, "title": "Fix the basket", "status": "open", "project_id": 2, "tags": ["anchor"]}'
          - 'Data: {"items": [{"id": 6, "title": "Fix the gravel"}, {"id": 7, "title": "Fix the harbor"}, {"id": 8, "title": "Fix the island"}, {"id": 9, "title": "Fix the kettle"}, {"id": 10, "title": "Fix the ladder"}], "total": 12, "has_more": true}'
        error: true
        observation: Task 9 is already done
      - tool: finish_task
        arguments:
          task_id: 3
          hours: 7
        given:
          - 'Data: {"id": 3, "title": "Fix the dial", "status": "done", "project_id": 1, "tags": ["anchor"]}'
          - 'Data: {"id": 3, "name": "Dial", "hours": 30}'
          - 'Data: {"id": 1, "name": "Basket", "hours": 10}'
          - 'Data: {"id": 1, "title": "Fix the basket", "status": "open", "project_id": 2, "tags": ["anchor", "basket"]}'
        error: true
        observation: Task 3 is already done
      - tool: get_project
        arguments:
          project_id: 3
        given:
          - 'Data: {"id": 3, "name": "Dial", "hours": 30}'
          - 'Data: {"id": 3, "title": "Fix the dial", "status": "done", "project_id": 1, "tags": ["anchor"]}'
          - 'Data: {"id": 1, "name": "Basket", "hours": 10}'
          - 'Data: {"id": 1, "title": "Fix the basket", "status": "open", "project_id": 2, "tags": ["anchor"]}'
        observation: '{"id": 3, "name": "Dial", "hours": 30}'
      - tool: get_project
        arguments:
          project_id: 2
        given:
          - 'Data: {"id": 2, "name": "Cedar", "hours": 20}'
          - 'Data: {"id": 2, "title": "Fix the cedar", "status": "open", "project_id": 3, "tags": []}'
          - 'Data: {"id": 3, "name": "Dial", "hours": 30}'
          - 'Data: {"id": 3, "title": "Fix the dial", "status": "done", "project_id": 1, "tags": ["anchor"]}'
          - 'Since: create_task(title="dial ladder", project_id=3)'
        observation: '{"id": 2, "name": "Cedar", "hours": 20}'
      - tool: get_project
        arguments:
          project_id: 2
        given:
          - 'Data: {"id": 2, "name": "Cedar", "hours": 20}'
          - 'Data: {"id": 2, "title": "Fix the cedar", "status": "open", "project_id": 3, "tags": []}'
          - 'Data: {"id": 3, "name": "Dial", "hours": 30}'
          - 'Data: {"id": 3, "title": "Fix the dial", "status": "done", "project_id": 1, "tags": ["anchor", "ember"]}'
        observation: '{"id": 2, "name": "Cedar", "hours": 29}'
      - tool: get_project
        arguments:
          project_id: 2
        given:
          - 'Before: {"id": 2, "name": "Cedar", "hours": 21}'
        observation: '{"id": 2, "name": "Cedar", "hours": 23}'
      - tool: get_project
        arguments:
          project_id: 3
        given:
          - 'Data: {"id": 3, "name": "Dial", "hours": 30}'
          - 'Data: {"id": 3, "title": "Fix the dial", "status": "done", "project_id": 1, "tags": ["anchor"]}'
          - 'Data: {"id": 1, "name": "Basket", "hours": 10}'
          - 'Data: {"id": 1, "title": "Fix the basket", "status": "open", "project_id": 2, "tags": ["anchor"]}'
          - 'Since: create_task(title="ember cedar", project_id=3)'
        observation: '{"id": 3, "name": "Dial", "hours": 30}'
      - tool: get_project
        arguments:
          project_id: 8
        given:
          - 'Data: {"id": 8, "title": "Fix the island", "status": "open", "project_id": 3, "tags": []}'
          - 'Data: {"id": 3, "name": "Dial", "hours": 30}'
          - 'Data: {"id": 3, "title": "Fix the dial", "status": "done", "project_id": 1, "tags": ["anchor"]}'
        error: true
        observation: Project 8 not found
      - tool: get_project
        arguments:
          project_id: 8
        given:
          - 'Data: {"id": 8, "title": "Fix the island", "status": "open", "project_id": 3, "tags": []}'
          - 'Data: {"id": 3, "name": "Dial", "hours": 30}'
          - 'Data: {"id": 3, "title": "Fix the dial", "status": "done", "project_id": 1, "tags": ["anchor"]}'
          - 'Since: create_task(title="dial ladder", project_id=3)'
        error: true
        observation: Project 8 not found
      - tool: get_project
        arguments:
          project_id: 7
        given:
          - 'Data: {"id": 7, "title": "Fix the harbor", "status": "open", "project_id": 2, "tags": ["anchor"]}'
          - 'Data: {"id": 2, "name": "Cedar", "hours": 20}'
          - 'Data: {"id": 2, "title": "Fix the cedar", "status": "open", "project_id": 3, "tags": []}'
          - "Since: delete_task(task_id=7)"
        error: true
        observation: Project 7 not found
      - tool: get_task
        arguments:
          task_id: 13
        given:
          - 'Data: {"id": 13, "created": true}'
        observation: '{"id": 13, "title": "dial ladder", "status": "open", "project_id": 3, "tags": []}'
      - tool: get_task
        arguments:
          task_id: 13
        given:
          - 'Data: {"id": 13, "title": "dial ladder", "status": "open", "project_id": 3, "tags": ["dial"]}'
          - 'Data: {"id": 3, "name": "Dial", "hours": 30}'
          - 'Data: {"id": 3, "title": "Fix the dial", "status": "done", "project_id": 1, "tags": ["anchor"]}'
          - 'Data: {"id": 13, "created": true}'
        observation: '{"id": 13, "title": "dial ladder", "status": "open", "project_id": 3, "tags": ["dial"]}'
      - tool: get_task
        arguments:
          task_id: 12
        given:
          - 'Data: {"id": 12, "title": "Fix the needle", "status": "done", "project_id": 1, "tags": []}'
          - 'Data: {"id": 1, "name": "Basket", "hours": 10}'
          - 'Data: {"id": 1, "title": "Fix the basket", "status": "open", "project_id": 2, "tags": ["anchor"]}'
        observation: '{"id": 12, "title": "Fix the needle", "status": "done", "project_id": 1, "tags": []}'
      - tool: get_task
        arguments:
          task_id: 13
        given:
          - 'Before: {"id": 13, "title": "dial ladder", "status": "open", "project_id": 3, "tags": []}'
        observation: '{"id": 13, "title": "dial ladder", "status": "open", "project_id": 3, "tags": []}'
      - tool: get_task
        arguments:
          task_id: 3
        given:
          - 'Data: {"id": 3, "title": "Fix the dial", "status": "done", "project_id": 1, "tags": ["anchor"]}'
          - 'Data: {"id": 3, "name": "Dial", "hours": 30}'
          - 'Data: {"id": 1, "name": "Basket", "hours": 10}'
          - 'Data: {"id": 1, "title": "Fix the basket", "status": "open", "project_id": 2, "tags": ["anchor"]}'
        observation: '{"id": 3, "title": "Fix the dial", "status": "done", "project_id": 1, "tags": ["anchor"]}'
      - tool: get_task
        arguments:
          task_id: 1
        given:
          - 'Before: {"id": 1, "title": "Fix the basket", "status": "open", "project_id": 2, "tags": ["anchor"]}'
          - "Since: delete_task(task_id=1)"
        error: true
        observation: Task 1 not found
      - tool: get_task
        arguments:
          task_id: 79
        given: []
        error: true
        observation: Task 79 not found
      - tool: get_task
        arguments:
          task_id: 10
        given:
          - 'Before: {"id": 10, "title": "Fix the ladder", "status": "open", "project_id": 2, "tags": []}'
          - "Since: delete_task(task_id=10)"
        error: true
        observation: Task 10 not found
      - tool: list_tasks
        arguments:
          status: open
        given:
          - 'Data: {"id": 1, "title": "Fix the basket", "status": "open", "project_id": 2, "tags": ["anchor"]}'
          - 'Data: {"id": 2, "title": "Fix the cedar", "status": "open", "project_id": 3, "tags": []}'
          - 'Data: {"id": 4, "title": "Fix the ember", "status": "open", "project_id": 2, "tags": []}'
          - 'Data: {"id": 5, "title": "Fix the ferry", "status": "open", "project_id": 3, "tags": ["anchor"]}'
        observation: '{"items": [{"id": 1, "title": "Fix the basket"}, {"id": 2, "title": "Fix the cedar"}, {"id": 4, "title": "Fix the ember"}, {"id": 5, "title": "Fix the ferry"}, {"id": 7, "title": "Fix the harbor"}], "total": 8, "has_more": true}'
      - tool: list_tasks
        given:
          - 'Since: create_task(title="ember cedar", project_id=3)'
        observation: '{"items": [{"id": 1, "title": "Fix the basket"}, {"id": 2, "title": "Fix the cedar"}, {"id": 3, "title": "Fix the dial"}, {"id": 4, "title": "Fix the ember"}, {"id": 5, "title": "Fix the ferry"}], "total": 13, "has_more": true}'
      - tool: list_tasks
        given: []
        observation: '{"items": [{"id": 1, "title": "Fix the basket"}, {"id": 2, "title": "Fix the cedar"}, {"id": 3, "title": "Fix the dial"}, {"id": 4, "title": "Fix the ember"}, {"id": 5, "title": "Fix the ferry"}], "total": 12, "has_more": true}'
      - tool: list_tasks
        arguments:
          status: open
        given:
          - 'Before: {"items": [{"id": 1, "title": "Fix the basket"}, {"id": 2, "title": "Fix the cedar"}, {"id": 4, "title": "Fix the ember"}, {"id": 5, "title": "Fix the ferry"}, {"id": 7, "title": "Fix the harbor"}], "total": 8, "has_more": true}'
        observation: '{"items": [{"id": 1, "title": "Fix the basket"}, {"id": 2, "title": "Fix the cedar"}, {"id": 4, "title": "Fix the ember"}, {"id": 5, "title": "Fix the ferry"}, {"id": 7, "title": "Fix the harbor"}], "total": 8, "has_more": true}'
      - tool: list_tasks
        arguments:
          status: open
        given:
          - 'Data: {"id": 13, "title": "basket otter", "status": "open", "project_id": 1, "tags": []}'
          - 'Data: {"id": 1, "title": "Fix the basket", "status": "open", "project_id": 2, "tags": ["anchor"]}'
          - 'Data: {"id": 2, "title": "Fix the cedar", "status": "open", "project_id": 3, "tags": []}'
          - 'Data: {"id": 4, "title": "Fix the ember", "status": "open", "project_id": 2, "tags": []}'
          - 'Since: create_task(title="basket otter", project_id=1)'
        observation: '{"items": [{"id": 1, "title": "Fix the basket"}, {"id": 2, "title": "Fix the cedar"}, {"id": 4, "title": "Fix the ember"}, {"id": 5, "title": "Fix the ferry"}, {"id": 7, "title": "Fix the harbor"}], "total": 9, "has_more": true}'
      - tool: list_tasks
        arguments:
          page: 3
        given:
          - 'Since: create_task(title="needle pepper", project_id=2)'
          - "Since: delete_task(task_id=9)"
        observation: '{"items": [{"id": 12, "title": "Fix the needle"}, {"id": 13, "title": "needle pepper"}], "total": 12, "has_more": false}'
      - tool: list_tasks
        arguments:
          status: done
        given:
          - 'Data: {"id": 7, "title": "Fix the harbor", "status": "done", "project_id": 2, "tags": ["anchor"]}'
          - 'Data: {"id": 3, "title": "Fix the dial", "status": "done", "project_id": 1, "tags": ["anchor", "ember"]}'
          - 'Data: {"id": 6, "title": "Fix the gravel", "status": "done", "project_id": 1, "tags": []}'
          - 'Data: {"id": 9, "title": "Fix the kettle", "status": "done", "project_id": 1, "tags": ["anchor"]}'
          - "Since: finish_task(task_id=7, hours=9)"
        observation: '{"items": [{"id": 3, "title": "Fix the dial"}, {"id": 6, "title": "Fix the gravel"}, {"id": 7, "title": "Fix the harbor"}, {"id": 9, "title": "Fix the kettle"}, {"id": 12, "title": "Fix the needle"}], "total": 5, "has_more": false}'
      - tool: list_tasks
        arguments:
          status: done
        given:
          - 'Data: {"id": 3, "title": "Fix the dial", "status": "done", "project_id": 1, "tags": ["anchor"]}'
          - 'Data: {"id": 6, "title": "Fix the gravel", "status": "done", "project_id": 1, "tags": []}'
          - 'Data: {"id": 9, "title": "Fix the kettle", "status": "done", "project_id": 1, "tags": ["anchor"]}'
          - 'Data: {"id": 12, "title": "Fix the needle", "status": "done", "project_id": 1, "tags": []}'
        observation: '{"items": [{"id": 3, "title": "Fix the dial"}, {"id": 6, "title": "Fix the gravel"}, {"id": 9, "title": "Fix the kettle"}, {"id": 12, "title": "Fix the needle"}], "total": 4, "has_more": false}'
      - tool: tag_task
        arguments:
          task_id: 13
          tag: dial
        given:
          - 'Data: {"id": 13, "title": "dial ladder", "status": "open", "project_id": 3, "tags": []}'
          - 'Data: {"id": 3, "name": "Dial", "hours": 30}'
          - 'Data: {"id": 3, "title": "Fix the dial", "status": "done", "project_id": 1, "tags": ["anchor"]}'
          - 'Data: {"id": 13, "created": true}'
        observation: '{"id": 13, "title": "dial ladder", "status": "open", "project_id": 3, "tags": ["dial"]}'
      - tool: tag_task
        arguments:
          task_id: 3
          tag: ember
        given:
          - 'Data: {"id": 3, "title": "Fix the dial", "status": "done", "project_id": 1, "tags": ["anchor"]}'
          - 'Data: {"id": 3, "name": "Dial", "hours": 30}'
          - 'Data: {"id": 1, "name": "Basket", "hours": 10}'
          - 'Data: {"id": 1, "title": "Fix the basket", "status": "open", "project_id": 2, "tags": ["anchor"]}'
        observation: '{"id": 3, "title": "Fix the dial", "status": "done", "project_id": 1, "tags": ["anchor", "ember"]}'
      - tool: tag_task
        arguments:
          task_id: 10
          tag: basket
        given:
          - 'Data: {"id": 10, "title": "Fix the ladder", "status": "done", "project_id": 2, "tags": []}'
          - 'Data: {"id": 2, "name": "Cedar", "hours": 23}'
          - 'Data: {"id": 2, "title": "Fix the cedar", "status": "open", "project_id": 3, "tags": []}'
          - "Since: finish_task(task_id=10, hours=3)"
        observation: '{"id": 10, "title": "Fix the ladder", "status": "done", "project_id": 2, "tags": ["basket"]}'
      - tool: tag_task
        arguments:
          task_id: 67
          tag: anchor
        given:
          - 'Data: {"id": 1, "title": "Fix the basket", "status": "open", "project_id": 2, "tags": ["anchor"]}'
          - 'Data: {"id": 3, "title": "Fix the dial", "status": "done", "project_id": 1, "tags": ["anchor"]}'
          - 'Data: {"id": 5, "title": "Fix the ferry", "status": "open", "project_id": 3, "tags": ["anchor"]}'
          - 'Data: {"id": 7, "title": "Fix the harbor", "status": "open", "project_id": 2, "tags": ["anchor"]}'
          - 'Since: create_task(title="island cedar", project_id=1)'
        error: true
        observation: Task 67 not found
      - tool: tag_task
        arguments:
          task_id: 9
          tag: anchor
        given:
          - 'Data: {"id": 9, "title": "Fix the kettle", "status": "done", "project_id": 1, "tags": ["anchor"]}'
          - 'Data: {"id": 1, "title": "Fix the basket", "status": "open", "project_id": 2, "tags": ["anchor"]}'
          - 'Data: {"id": 1, "name": "Basket", "hours": 10}'
          - 'Data: {"id": 3, "title": "Fix the dial", "status": "done", "project_id": 1, "tags": ["anchor"]}'
        error: true
        observation: Task 9 already has the tag anchor
      - tool: tag_task
        arguments:
          task_id: 11
          tag: anchor
        given:
          - 'Data: {"id": 11, "title": "Fix the magnet", "status": "open", "project_id": 3, "tags": ["anchor"]}'
          - 'Data: {"id": 3, "title": "Fix the dial", "status": "done", "project_id": 1, "tags": ["anchor"]}'
          - 'Data: {"id": 3, "name": "Dial", "hours": 30}'
          - 'Data: {"id": 1, "title": "Fix the basket", "status": "open", "project_id": 2, "tags": ["anchor"]}'
          - 'Since: create_task(title="ferry ember", project_id=3)'
        error: true
        observation: Task 11 already has the tag anchor
    reads: world.tools.reads.jsonl
state:
  records:
    projects:
      - id: 1
        name: Basket
        hours: 10
      - id: 2
        name: Cedar
        hours: 20
      - id: 3
        name: Dial
        hours: 30
    tasks:
      - id: 1
        title: Fix the basket
        status: open
        project_id: 2
        tags:
          - anchor
      - id: 2
        title: Fix the cedar
        status: open
        project_id: 3
        tags: []
      - id: 3
        title: Fix the dial
        status: done
        project_id: 1
        tags:
          - anchor
      - id: 4
        title: Fix the ember
        status: open
        project_id: 2
        tags: []
      - id: 5
        title: Fix the ferry
        status: open
        project_id: 3
        tags:
          - anchor
      - id: 6
        title: Fix the gravel
        status: done
        project_id: 1
        tags: []
      - id: 7
        title: Fix the harbor
        status: open
        project_id: 2
        tags:
          - anchor
      - id: 8
        title: Fix the island
        status: open
        project_id: 3
        tags: []
      - id: 9
        title: Fix the kettle
        status: done
        project_id: 1
        tags:
          - anchor
      - id: 10
        title: Fix the ladder
        status: open
        project_id: 2
        tags: []
      - id: 11
        title: Fix the magnet
        status: open
        project_id: 3
        tags:
          - anchor
      - id: 12
        title: Fix the needle
        status: done
        project_id: 1
        tags: []
learnt_from:
  - errand-0
  - errand-1
  - errand-2
  - errand-3
  - errand-4
  - errand-5
  - errand-6
  - errand-7
  - errand-8
  - errand-9
  - errand-10
  - errand-11
  - errand-12
  - errand-13
  - errand-14
  - errand-15
  - errand-16
  - errand-17
  - errand-18
  - errand-19
  - errand-20
  - errand-21
  - errand-22
  - errand-23
  - errand-24
  - errand-25
  - errand-26
  - errand-27
  - errand-28
  - errand-29

# `aw-bridge run` plays each task, and scores it by its checks:
#
# tasks:
#   - id: refund
#     prompt: Refund order B7.
#     checks:
#       - {kind: called, tool: refund_order, times: 1}
#       - {kind: answer, contains: "99"}
