"""The public API for plugins. The built-in plugins use nothing else."""

from aw_bridge.engine.domain.agentworld import fence, json_action
from aw_bridge.engine.domain.domain import Answer, Demonstration, Domain, Layout, Needs, Primer
from aw_bridge.engine.domain.scope import Scope
from aw_bridge.engine.extension.checks import Check, Evidence, Grade
from aw_bridge.engine.extension.exporters import Conversation, Exchange, Exported, Exporter, ExportNotes
from aw_bridge.engine.extension.importers import (
    Fragment,
    Importer,
    Skipped,
    TraceCall,
    TraceEvent,
    TraceResult,
    TraceTurn,
)
from aw_bridge.engine.extension.plugins import hookimpl
from aw_bridge.engine.faults.fault import Condition, Fault
from aw_bridge.engine.faults.scene import Scene
from aw_bridge.engine.log.blocks import block_label, block_text, is_block, item_blocks, items_in
from aw_bridge.engine.log.row_changes import RowChange
from aw_bridge.engine.log.steps import Change, Step, error_result, result_text, text_result
from aw_bridge.engine.log.token_rows import Splits, token_rows, why_no_tokens
from aw_bridge.engine.log.utterances import Utterance
from aw_bridge.engine.records.diff import differing_fields, wrong_fields
from aw_bridge.engine.records.records import Records
from aw_bridge.engine.records.retrieval import rows_about
from aw_bridge.engine.results.reading import UnusableReplyError
from aw_bridge.engine.sql.connection import SqlLimitError, SqlRefusedError, first_word
from aw_bridge.engine.sql.tables import as_select
from aw_bridge.engine.state.files import File, Files
from aw_bridge.engine.state.ignoring import IgnoreRules
from aw_bridge.engine.state.known import Known
from aw_bridge.engine.world.call import Call
from aw_bridge.engine.world.mcp_schema import Tool
from aw_bridge.engine.world.server import Server
from aw_bridge.engine.world.state import State
from aw_bridge.engine.world.targets import Target
from aw_bridge.engine.world.world import World
from aw_bridge.util.errors import InputError, UnknownError, require_extra, suggest
from aw_bridge.util.paths import is_within
from aw_bridge.util.section import Section as Options
from aw_bridge.util.values import JSON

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
    "Fragment",
    "Grade",
    "IgnoreRules",
    "Importer",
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
    "Skipped",
    "Splits",
    "SqlLimitError",
    "SqlRefusedError",
    "State",
    "Step",
    "Target",
    "Tool",
    "TraceCall",
    "TraceEvent",
    "TraceResult",
    "TraceTurn",
    "UnknownError",
    "UnusableReplyError",
    "Utterance",
    "World",
    "as_select",
    "block_label",
    "block_text",
    "differing_fields",
    "error_result",
    "fence",
    "first_word",
    "hookimpl",
    "is_block",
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
