"""Rules for Keras's functions, which are loaded when the first of them is called.

They have the shapes of NumPy's functions and promote dtypes, where TensorFlow's refuse to. Most
hand the shapes to the rule of the TensorFlow op that Keras itself calls. They refuse few dtypes, as
those differ from one version of Keras to the next.
"""
