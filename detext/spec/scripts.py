"""What tokenizers must know of writing systems. The patterns suit both Python's `re` and the graph's RE2."""

# The scripts that put no space between words, as the inside of a character class. Each of their letters,
# with its marks, counts as a word.
HAN_AND_KANA = "\u3005-\u3007\u3040-\u312f\u31a0-\u31ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af"
OTHER_UNSPACED = (
    "\u0e00-\u0eff"  # Thai, Lao
    "\u1000-\u109f\ua9e0-\ua9ff\uaa60-\uaa7f"  # Myanmar
    "\u1780-\u17ff"  # Khmer
    "\u1950-\u19df\u1a20-\u1aaf\uaa80-\uaadf"  # The Tai scripts
    "\u1a00-\u1a1f\u1b00-\u1b7f\ua980-\ua9df"  # Buginese, Balinese, Javanese
    "\ua000-\ua48f"  # Yi
)

# What people leave out when they type: accents, and the vowel points of Hebrew and Arabic.
OPTIONAL_MARKS = "[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\u0640\u064b-\u065f\u0670]"
# Letters that people type as plain ones, but that Unicode does not take apart into a letter and a mark.
PLAIN_LETTERS = {"đ": "d", "ı": "i", "ł": "l", "ø": "o"}

# Normalising sorts each run of marks in quadratic time. No language has a run this long, so it is dropped.
LONGEST_MARK_RUN = 64
# Normalising turns these into marks, or removes them from between marks, though they are none themselves.
LIKE_MARKS = "\u115f\u1160\u2065\u3164\uff9e-\uffa0\ufff0-\ufff8\U000e0000-\U000e0fff"
# Only this much of a text is split into subwords, which is far more than an encoder reads.
# Before feature version 4, it bounded the words as well.
READ_BYTES = 1 << 20
