- id: mathflow
  name: mathflow check
  description: Prove the shapes of TensorFlow code without running it
  entry: mathflow check
  language: python
  types_or: [python, jupyter]
  require_serial: true
  # `check` needs only the standard library, so the hook's environment goes without TensorFlow.
  additional_dependencies: [--no-deps]
