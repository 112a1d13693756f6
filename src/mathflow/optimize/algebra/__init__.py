"""Linear algebra as written, rewritten to cost least.

meaning   what each op computes, in index notation
groups    which values are rewritten together
forms     the normal form of products, sums and inverses, and `reading` how values get it
ways      the rewrites: each way to compute a form from smaller ones
search    the cheapest ways, at many sizes at once
steps     the ops that carry out a way
choice    which plans to keep, and the code that picks one when sizes are known
"""
