"""What several families of rules have in common, in a module for each subject."""
