"""The paper's world: its maps, its rules, its teachers, and all three as tables."""
