"""The compact prompt, for world models that are too small to follow Qwen-AgentWorld's format.

The engine sees only `PromptStyle`, which `CompactStyle` implements.
"""
