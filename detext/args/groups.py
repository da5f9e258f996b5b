"""Every training flag, in the groups that --help shows. A group's docstring is its title there."""

from dataclasses import dataclass

from detext.args.flag import Checked, flag, flags_of, required
from detext.registry import ENCODERS, FORMATS, INTERACTIONS, RANKING_LOSSES, TEACHER_LOSSES

RANKING = "ranking"
MULTICLASS = "classification"
BINARY = "binary_classification"
MULTILABEL = "multilabel_classification"

PRECISIONS = ("float32", "bfloat16", "auto")


@dataclass(kw_only=True)
class RunArgs(Checked):
    """Files"""

    train_file: str = required("Training data: files, globs or folders, separated by commas.", many=True)
    dev_file: str = flag("", "Data that picks the best model. Default: held out of train_file.", many=True)
    test_file: str = flag("", "Data on which the best model is scored, once, at the end.", many=True)
    out_dir: str = required("The folder for the run. A model there stays until the new one is whole.")
    resume_training: bool = flag(False, "Continue the run in out_dir, if there is one.")
    init_from: str = flag("", "An earlier run to start from. It gives the columns, the model and weights.")
    num_folds: int = flag(None, "Cross-validate in this many folds, then train on all.", low=0)
    keep_checkpoint_max: int = flag(5, "Checkpoints to keep; 0 keeps all.", low=0)
    report: bool = flag(True, "Compare the model with baselines at the end, and write report.html.")
    verbose: bool = flag(False, "Show TensorFlow's own messages.")


@dataclass(kw_only=True)
class InputArgs(Checked):
    """Reading"""

    input_format: str = flag(None, "Default: recognised by content.", choices=sorted(FORMATS))
    encoding: str = flag("", "Of text files, such as cp1251. Default: recognised by content.")
    label_map: list[str] = flag([], "The numbers of named grades, as in Exact=2 Partial=1 Irrelevant=0.")
    max_bad_rows: int = flag(0, "Rows of each input that may be left out as bad. They are reported.", low=0)
    queries_file: str = flag("", "Queries and their attributes, joined to the lists by key.", many=True)
    corpus_file: str = flag("", "A catalogue of the documents, joined to the lists by key.", many=True)
    run_file: str = flag("", "Beside qrels: a TREC run, whose documents are the candidates.", many=True)
    num_negatives: int = flag(
        None, "Where only positives are known: the negatives that BM25 finds for a list. Default: 15.", low=0
    )


@dataclass(kw_only=True)
class ColumnArgs(Checked):
    """Columns (by default, their names and values tell their roles)"""

    task_type: str = flag(
        None,
        "What to learn. Default: ranking, or a classifier where the labels are class names.",
        choices=(RANKING, MULTICLASS, BINARY, MULTILABEL),
    )
    label_column_name: str = flag(None, "The label. Default: label.")
    query_column_name: str = flag(None, "The query text. Default: query.")
    doc_text_column_names: list[str] = flag(None, "Document text. Default: text and doc_*.")
    user_text_column_names: list[str] = flag(None, "User text. Default: usr_* and user_*.")
    doc_id_column_names: list[str] = flag(None, "Document id features. Default: docId_*.")
    user_id_column_names: list[str] = flag(None, "User id features. Default: usrId_*.")
    dense_ftrs_column_names: list[str] = flag(None, "Numbers. Default: dense_features and wide_ftrs.")
    nums_dense_ftrs: list[int] = flag([], "The width of each dense column. Default: from the data.", low=1)
    sparse_ftrs_column_names: list[str] = flag(None, "Sparse features. Default: wide_ftrs_sp.")
    nums_sparse_ftrs: list[int] = flag([], "The size of each sparse column. Default: from the data.", low=1)
    shallow_tower_sparse_ftrs_column_names: list[str] = flag(None, "Sparse features of the linear tower.")
    nums_shallow_tower_sparse_ftrs: list[int] = flag([], "Their sizes. Default: from the data.", low=1)
    weight_column_name: str = flag(None, "A list's weight in the loss. Default: weight.")
    uid_column_name: str = flag(None, "Names a list, and groups a table's rows. Default: uid.")
    doc_key_column_name: str = flag(None, "Names a document in predictions. Default: doc_id.")
    task_id_column_name: str = flag(None, "Picks a list's scoring head. Default: task_id.")
    task_ids: list[int] = flag([], "The tasks, which get one head each. Default: those in the data.")
    time_column_name: str = flag(
        None, "When a list was shown. The latest lists are held out. Default: from the data; '' for none."
    )
    position_column_name: str = flag(
        None, "Clicks: where each was shown. Its bias is learned. Default: from the data; '' for none."
    )
    propensity_column_name: str = flag("", "Clicks: the known chance that each document was examined.")
    teacher_score_column_name: str = flag("", "A teacher's scores, to learn from beside the labels.")
    baseline_column_name: str = flag("", "An existing score, which the report compares the model with.")
    slice_column_names: list[str] = flag([], "Columns by whose values the report breaks the results down.")
    first_feature: int = flag(None, "SVMlight: the first feature's number. Default: from the data.", low=0)
    num_classes: int = flag(None, "A classifier's number of classes. Default: from the data.", low=1)
    feature_names: list[str] = flag([], "Use only these columns.")
    all_columns: bool = flag(
        None, "Use every column, by its values. Default: for tables, unless a flag names a feature."
    )
    ignore_column_names: list[str] = flag([], "Columns, or patterns such as 'raw_*', that get no role.")
    column_roles: list[str] = flag([], "Roles, as in zip=category launched=date device=query_category.")


@dataclass(kw_only=True)
class VocabularyArgs(Checked):
    """Vocabularies and embeddings"""

    vocab_file: str = flag("", "One token a line; text is then split on whitespace only. Default: built.")
    max_vocab_size: int = flag(200_000, "The most words, and the most ids, in a built vocabulary.", low=1)
    max_len: int = flag(
        None,
        "The most tokens of a text, markers included. "
        "Default: 64; 16 with many columns; BERT 256, or a pretrained ranker's own.",
        low=3,
    )
    num_units: int = flag(None, "Width of word embeddings and the LSTM. Default: 64, or we_file's.", low=1)
    we_file: str = flag("", "Initial word embeddings: pickle, .npy, GloVe, word2vec or a Hugging Face model.")
    we_trainable: bool = flag(True, "Update the word embeddings.")
    CLS: str = flag("[CLS]", "The token before a text.")
    SEP: str = flag("[SEP]", "The token after a text.")
    UNK: str = flag("[UNK]", "BERT's token for a word that it cannot spell, with bert_config_file.")
    vocab_file_for_id_ftr: str = flag("", "One id a line. Default: built from the training data.")
    num_units_for_id_ftr: int = flag(None, "Width of id embeddings. Default: 32, or the file's.", low=1)
    we_file_for_id_ftr: str = flag("", "Initial id embeddings, in the formats of we_file.")
    we_trainable_for_id_ftr: bool = flag(True, "Update the id embeddings.")
    UNK_FOR_ID_FTR: str = flag("[UNK]", "The id that stands for unknown ones.")


@dataclass(kw_only=True)
class EncoderArgs(Checked):
    """Text encoder"""

    ftr_ext: str = flag("cnn", "The text encoder.", choices=[*ENCODERS])
    filter_window_sizes: list[int] = flag(
        [1, 2, 3], "CNN: window sizes, in words; with many columns, 1 2 unless given.", low=1
    )
    num_filters: int = flag(
        100, "CNN: filters for each window size; with many columns, 32 unless given.", low=1
    )
    num_layers: int = flag(1, "LSTM: layers.", low=1)
    bidirectional: bool = flag(False, "LSTM: read both ways, each with half of num_units.")
    forget_bias: float = flag(1.0, "LSTM: the initial bias of the forget gate.")
    rnn_dropout: float = flag(0.0, "LSTM: dropout on each layer's input.", low=0, below=1)
    bert_hub_url: str = flag(
        "",
        "BERT: the name or folder of a Hugging Face BERT, DistilBERT, RoBERTa, XLM-R, MPNet or ModernBERT.",
    )
    bert_config_file: str = flag("", "BERT: a config.json, to train from scratch with vocab_file.")
    bert_mode: str = flag(
        None,
        "BERT: bi encodes each field alone, cross reads query and document together. "
        "Default: cross for a checkpoint with a ranking head, else bi.",
        choices=("bi", "cross"),
    )
    num_bert_layers: int = flag(None, "BERT: keep only its first layers, for a cheaper model.", low=1)
    query_prefix: str = flag(None, "BERT: put before a query, as 'query: '. Default: the model's prompt.")
    doc_prefix: str = flag(None, "BERT: put before a document, as 'passage: '. Default: the model's prompt.")
    use_bert_dropout: bool = flag(False, "BERT: train with the dropout that its config names.")


@dataclass(kw_only=True)
class ScorerArgs(Checked):
    """From vectors to scores"""

    emb_sim_func: list[str] = flag(
        None,
        "How query and user fields meet document fields. Default: by encoder.",
        choices=[*INTERACTIONS, "lexical"],
    )
    add_doc_projection: bool = flag(False, "Merge the document's fields into one vector.")
    add_user_projection: bool = flag(False, "Merge the user's fields into one vector.")
    std_file: str = flag("", "Means and deviations of the dense features. Default: from the data.")
    rescale_dense_ftrs: bool = flag(True, "Pass each dense feature through a learned tanh(a·x + b).")
    sparse_embedding_size: int = flag(1, "Width of sparse embeddings.", low=1)
    sparse_embedding_same_ftr_combiner: str = flag("sum", "Within a sparse column.", choices=("sum", "mean"))
    sparse_embedding_cross_ftr_combiner: str = flag("sum", "Across them.", choices=("sum", "concat"))
    num_hidden: list[int] = flag(None, "Hidden layer widths; 0 for none. Default: by task.", low=0)
    dropout: float = flag(None, "Dropout on text vectors. Default: by task.", low=0, below=1)
    trees: bool = flag(
        None,
        "Blend boosted trees and their linear start with the network, as far as dev shows that they help. "
        "Default: for a ranker, unless the command names its encoder or is in DeText's style.",
    )


@dataclass(kw_only=True)
class ObjectiveArgs(Checked):
    """Loss and metrics"""

    ltr_loss_fn: str = flag("softmax", "The ranking loss.", choices=[*RANKING_LOSSES])
    task_weights: list[float] = flag([], "The weight of each of task_ids in the loss. Default: equal.", low=0)
    l1: float = flag(0.0, "Strength of the L1 penalty.", low=0)
    l2: float = flag(0.0, "Strength of the L2 penalty.", low=0)
    pmetric: str = flag(None, "The dev metric that picks the best model. Default: ndcg@10, or by task.")
    all_metrics: list[str] = flag(
        None, "Metrics to report. Default: ndcg@10 map mrr precision@1, or by task."
    )


@dataclass(kw_only=True)
class TeachingArgs(Checked):
    """Clicks and teachers"""

    propensity_file: str = flag(
        "", "The chance of being examined at each of position_column_name's positions."
    )
    min_propensity: float = flag(
        0.02, "Propensities are raised to this, to bound a click's weight.", low=1e-6
    )
    teacher: str = flag("", "A run's out_dir, or a Hugging Face cross-encoder, whose scores are learned.")
    teacher_loss: str = flag("kl", "How scores follow the teacher's.", choices=[*TEACHER_LOSSES])
    teacher_weight: float = flag(0.9, "The teacher's share of the loss; the labels have the rest.", low=0)
    teacher_temperature: float = flag(2.0, "Divides the teacher's scores. Higher is softer.", low=1e-3)
    use_teacher_embeddings: bool = flag(False, "Start from the teacher's tokenizer and word embeddings.")
    in_batch_negatives: bool = flag(False, "Take the documents of a batch's other lists as negatives.")


@dataclass(kw_only=True)
class OptimizerArgs(Checked):
    """Optimizer"""

    optimizer: str = flag("adamw", "The update rule.", choices=("sgd", "adam", "adamw", "lamb"))
    learning_rate: float = flag(None, "The peak rate. Default: by optimizer and encoder.", low=0)
    lr_bert: float = flag(None, "BERT's own peak rate; 0 freezes it. Default: by task.", low=0)
    use_lr_schedule: bool = flag(True, "Warm the rate up, then let it fall linearly to zero.")
    num_warmup_steps: int = flag(None, "Steps of warm-up. Default: a tenth of the run, at most 1000.", low=0)
    weight_decay: float = flag(0.01, "Decoupled decay of adamw and lamb; spares biases and norms.", low=0)
    use_bias_correction_for_adamw: bool = flag(True, "Apply Adam's bias correction in adamw.")
    max_gradient_norm: float = flag(1.0, "Clip the gradient to this global norm; 0 for no clipping.", low=0)


@dataclass(kw_only=True)
class ScheduleArgs(Checked):
    """Length and batches"""

    num_epochs: float = flag(None, "Passes over the training data. Default: by encoder and size.", low=0)
    num_train_steps: int = flag(None, "Optimizer steps, in place of num_epochs.", low=0)
    train_batch_size: int = flag(
        None, "Lists in a batch, on each replica. Default: 32; fewer if long.", low=1
    )
    gradient_accumulation_steps: int = flag(1, "Batches whose gradients make one step.", low=1)
    max_list_size: int = flag(0, "Sample longer lists down to this in training, positives first.", low=0)
    test_batch_size: int = flag(None, "Lists in a batch for dev and test. Default: by their length.", low=1)
    num_eval_rounds: int = flag(
        None, "Checkpoints and dev evaluations in the run. Default: 20; 5 with BERT or many columns.", low=0
    )
    steps_per_eval: int = flag(None, "Steps between them, in place of num_eval_rounds.", low=1)
    num_eval_steps: int = flag(0, "The most batches in a dev or test evaluation; 0 for all.", low=0)
    early_stopping_patience: int = flag(
        None,
        "Stop after this many evaluations without a better pmetric; 0 never stops. "
        "Default: 8; 3 with BERT or many columns; 0 when num_epochs or num_train_steps is given.",
        low=0,
    )
    steps_per_stats: int = flag(100, "Steps between log lines.", low=1)
    random_seed: int = flag(1234, "Seeds weights, order, dropout and the folds.", low=0, below=2**31)
    precision: str = flag(
        "float32",
        "Of BERT's matrix products. auto takes bfloat16 where the hardware has it. float32 never means TF32.",
        choices=PRECISIONS,
    )
    profile_steps: list[int] = flag([], "The first and last step of a TensorBoard trace.", low=1)
    run_eagerly: bool = flag(False, "Run the step without compiling it, for debugging.")


@dataclass(kw_only=True)
class ClusterArgs(Checked):
    """Devices and clusters"""

    distribution_strategy: str = flag(
        None,
        "Default: from TF_CONFIG, Horovod's environment and the visible devices.",
        choices=("one_device", "mirrored", "multi_worker_mirrored", "parameter_server", "tpu"),
    )
    use_horovod: bool = flag(None, "Train with Horovod. Default: if its launcher started this process.")
    num_gpu: int = flag(
        None, "GPUs for this process; 0 for the CPU. Default: its share of those it sees.", low=0
    )
    all_reduce_alg: str = flag(
        None,
        "How replicas sum gradients. Default: nccl if each has a GPU of its own.",
        choices=("nccl", "hierarchical_copy", "ring"),
    )
    cluster_timeout: float = flag(300.0, "Seconds to wait for a task that is silent or stuck.", low=1)


# A command with one of these flags names its encoder.
ENCODER_FLAGS = (*flags_of(EncoderArgs), "num_units", "we_file")
