"""The language server, `mathflow lsp`. It shows an `Analysis`, and holds no shape logic.

server      the protocol's messages, on the event loop
documents   what the editor has open, with `text` for positions and `virtual` for JupyterLab
session     checks the documents, on the thread of the `worker`
checked     one document with its analysis, from which the rest make their answers:
            `reports`, `hints`, `hover`, `actions`, `annotating` and `generated`
"""
