"""The worker itself. `pipeline` follows an example from consume to produce.

worker      joins the consumer group, and starts a runner for each shard that it is given
runner      one shard's thread: fence the last owner, restore, and run the pipeline
pipeline    consume (`merge`, `control`), decide, produce (`outbox`) and commit (`committer`)
holding     where `merge` keeps messages until their turn
shard       the detector and its counts, changed only by the steps in `journal`
checkpoint  what the state topic holds
recovery    from a checkpoint back to a shard
layout      the first start, a new model, and a change in the number of shards
"""
