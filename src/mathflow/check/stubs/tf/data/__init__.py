"""`tf.data` pipelines."""
