"""The recipe `few_labels`: a head on frozen features for classes, and a teacher with a student for masks."""
