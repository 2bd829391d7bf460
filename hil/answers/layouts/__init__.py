"""The ways in which outputs hold an answer. Each function here returns the layout that it finds, or None.

Unless the user or the metadata has named the task, a layout needs evidence beyond a shape that would fit: an output
that is misread could hide a fault, while one that is left as a tensor is still compared.
"""
