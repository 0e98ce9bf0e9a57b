"""What a trace holds, and where two traces part.

This needs only the standard library. The harness imports it, and so does a probe that compares
two trainings in its own process.
"""
