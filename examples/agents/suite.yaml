# Two small SDK programs on the shipped tasks. Each is a preset in presets/, so a newer SDK can be tried:
#   cacheeval run examples/agents --old pydantic-ai@2.84.0 --new pydantic-ai@2.85.0
tasks_from: ci-repair
