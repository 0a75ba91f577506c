"""Runs a prelude: the Python code with which a test changes jitcost before a forked command."""

import ast


def _assigned_attributes(statement):
    """Gives each `owner.name` that an assignment, or one in an `if`, assigns to."""
    if not isinstance(statement, ast.Assign | ast.If):
        return
    for node in ast.walk(statement):
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            yield node


def run_prelude(prelude):
    """Runs it statement by statement, and refuses an assignment to an attribute that is not there.

    After a rename, such an assignment would succeed and change nothing.
    """
    names = {}
    for statement in ast.parse(prelude).body:
        for target in _assigned_attributes(statement):
            owner = eval(ast.unparse(target.value), names)
            if not hasattr(owner, target.attr):
                raise AttributeError(f"the prelude assigns to {ast.unparse(target)}, which is gone")
        exec(ast.unparse(statement), names)
