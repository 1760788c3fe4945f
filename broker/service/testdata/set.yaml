set: declared
jobs:
  - id: declared
    target: later.declared
    at: 2090-01-01T00:00:00Z
    payload_text: declared
