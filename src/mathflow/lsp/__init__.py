"""The language server, `mathflow lsp`. It shows an `Analysis`, and holds no shape logic.

server      the protocol's messages, on the event loop
documents   what the editor has open, with `text` for positions and `virtual` for JupyterLab
session     checks the documents, on a thread of its own
checked     one document with its analysis, from which the rest make their answers:
            `reports`, `hints`, `hover`, `actions` and `generated`
"""
