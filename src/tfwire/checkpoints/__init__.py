"""TensorFlow checkpoints, and the formats that their weights move to.

locate, kinds               from the path that a user has to the files of one checkpoint
checkpoint                  the mapping that `open_checkpoint` returns, over a `source`
v1, v2, frozen, safetensors, npz    one format each; `ranges` and `fetch` read their bytes
save, publish               writing aside, then taking the old checkpoint's place
object_graph, roles         what the tensors of a checkpoint are for
convert, average, diff, summary, verify    one command each
"""
