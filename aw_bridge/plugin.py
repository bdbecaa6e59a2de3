"""All that a plugin may use. The built-in plugins use nothing else."""

from aw_bridge.engine.blocks import block_label, block_text, item_blocks, items_in
from aw_bridge.engine.checks import Check, Evidence, Grade
from aw_bridge.engine.domain import Answer, Demonstration, Domain, Layout, Needs, Primer
from aw_bridge.engine.errors import InputError, require_extra, suggest
from aw_bridge.engine.exporters import Conversation, Exchange, Exported, Exporter, ExportNotes
from aw_bridge.engine.faults.fault import Condition, Fault
from aw_bridge.engine.faults.scene import Scene
from aw_bridge.engine.listed import Tool
from aw_bridge.engine.plugins import hookimpl
from aw_bridge.engine.records.changes import RowChange
from aw_bridge.engine.records.connection import SqlLimitError, SqlRefusedError, first_word
from aw_bridge.engine.records.diff import differing_fields, wrong_fields
from aw_bridge.engine.records.records import Records
from aw_bridge.engine.records.retrieval import rows_about
from aw_bridge.engine.records.sql_tables import as_select
from aw_bridge.engine.results import UnusableReplyError
from aw_bridge.engine.scope import Scope
from aw_bridge.engine.section import Section as Options
from aw_bridge.engine.state.files import File, Files, UnknownError
from aw_bridge.engine.state.ignoring import IgnoreRules
from aw_bridge.engine.state.known import Known
from aw_bridge.engine.state.paths import is_within
from aw_bridge.engine.steps import Call, Change, Step, error_result, result_text, text_result
from aw_bridge.engine.targets import Target
from aw_bridge.engine.token_rows import Splits, token_rows, why_no_tokens
from aw_bridge.engine.values import JSON
from aw_bridge.engine.world import Server, State, World
from aw_bridge.engine.world_model.agentworld import fence, json_action

__all__ = [
    "JSON",
    "Answer",
    "Call",
    "Change",
    "Check",
    "Condition",
    "Conversation",
    "Demonstration",
    "Domain",
    "Evidence",
    "Exchange",
    "ExportNotes",
    "Exported",
    "Exporter",
    "Fault",
    "File",
    "Files",
    "Grade",
    "IgnoreRules",
    "InputError",
    "Known",
    "Layout",
    "Needs",
    "Options",
    "Primer",
    "Records",
    "RowChange",
    "Scene",
    "Scope",
    "Server",
    "Splits",
    "SqlLimitError",
    "SqlRefusedError",
    "State",
    "Step",
    "Target",
    "Tool",
    "UnknownError",
    "UnusableReplyError",
    "World",
    "as_select",
    "block_label",
    "block_text",
    "differing_fields",
    "error_result",
    "fence",
    "first_word",
    "hookimpl",
    "is_within",
    "item_blocks",
    "items_in",
    "json_action",
    "require_extra",
    "result_text",
    "rows_about",
    "suggest",
    "text_result",
    "token_rows",
    "why_no_tokens",
    "wrong_fields",
]
