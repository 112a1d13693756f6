- id: mathflow
  name: mathflow check
  description: Prove the shapes of TensorFlow code without running it
  entry: mathflow check
  language: python
  types_or: [python, jupyter]
  require_serial: true
  # `check` needs no TensorFlow, so the hook's environment gets only what is listed here: pathspec,
  # and IPython with what it requires.
  additional_dependencies: [
    --no-deps, asttokens, colorama, decorator, executing, ipython, ipython-pygments-lexers, jedi,
    matplotlib-inline, parso, pathspec, pexpect, prompt-toolkit, psutil, ptyprocess, pure-eval,
    pygments, stack-data, traitlets, typing-extensions, wcwidth,
  ]
