"""A run's resolved flags, as model.json and hparams store them.

The stored names are listed here and do not follow from `DetextArg`. So a flag that is added or renamed
cannot change the format unnoticed, and a stored model never takes a default that came after it.
"""

from typing import Any

from detext.args import DetextArg
from detext.args.flag import flags_of
from detext.migrations import ADDED_FLAGS

_FORMAT_1_FLAGS = """
    train_file dev_file test_file out_dir resume_training keep_checkpoint_max report verbose input_format
    encoding label_map max_bad_rows queries_file corpus_file run_file num_negatives task_type
    label_column_name query_column_name doc_text_column_names user_text_column_names doc_id_column_names
    user_id_column_names dense_ftrs_column_names nums_dense_ftrs sparse_ftrs_column_names nums_sparse_ftrs
    shallow_tower_sparse_ftrs_column_names nums_shallow_tower_sparse_ftrs weight_column_name uid_column_name
    doc_key_column_name task_id_column_name task_ids position_column_name propensity_column_name
    teacher_score_column_name baseline_column_name slice_column_names first_feature num_classes
    feature_names vocab_file max_vocab_size max_len num_units we_file we_trainable CLS SEP UNK
    vocab_file_for_id_ftr num_units_for_id_ftr we_file_for_id_ftr we_trainable_for_id_ftr UNK_FOR_ID_FTR
    ftr_ext filter_window_sizes num_filters num_layers bidirectional forget_bias rnn_dropout bert_hub_url
    bert_config_file bert_mode use_bert_dropout emb_sim_func add_doc_projection add_user_projection std_file
    rescale_dense_ftrs sparse_embedding_size sparse_embedding_same_ftr_combiner
    sparse_embedding_cross_ftr_combiner num_hidden dropout ltr_loss_fn task_weights l1 l2 pmetric
    all_metrics propensity_file min_propensity teacher teacher_loss teacher_weight teacher_temperature
    use_teacher_embeddings in_batch_negatives optimizer learning_rate lr_bert use_lr_schedule
    num_warmup_steps weight_decay use_bias_correction_for_adamw max_gradient_norm num_epochs num_train_steps
    train_batch_size gradient_accumulation_steps max_list_size test_batch_size num_eval_rounds
    steps_per_eval num_eval_steps early_stopping_patience steps_per_stats random_seed precision
    profile_steps run_eagerly distribution_strategy use_horovod num_gpu all_reduce_alg cluster_timeout
"""


def encode_flags(args: DetextArg) -> dict[str, Any]:
    """Returns the flags that are stored, by name."""
    return {name: getattr(args, name) for name in (*_FORMAT_1_FLAGS.split(), *ADDED_FLAGS)}


def decode_flags(stored: dict[str, Any]) -> DetextArg:
    """Returns the stored flags. Raises KeyError for a flag that would have to take today's default."""
    values = ADDED_FLAGS | stored
    for name, declared in flags_of(DetextArg).items():
        # The constructor reads None as "not given", and would put the default in its place.
        if values[name] is None and declared.default is not None:
            raise KeyError(name)
    return DetextArg(**values)
