"""Private: from model files, evidence and logs to causes and remedies."""
