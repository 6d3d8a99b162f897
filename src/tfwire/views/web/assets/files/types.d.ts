// The details of checkpoints, memory records and data sets, as the library's summaries give them.

/** A name, its parent's name or "", and the bytes of all below it. */
type Scope = [string, string, number];

interface TensorRow {
  name: string;
  readable_name: string;
  role: string;
  dtype: string;
  shape: number[];
  elements: number;
  nbytes: number;
  stats?: Record<"nan" | "inf", number> & Record<"min" | "mean" | "max", number | string | null>;
}

/** An input or output. A null shape has an unknown rank, and a null size is any. */
type SignatureTensor = { name: string; dtype: string; shape: (number | null)[] | null };

interface CheckpointDetails {
  title: string;
  signatures: { name: string; inputs: SignatureTensor[]; outputs: SignatureTensor[] }[];
  scanned: boolean;
  totals: Record<string, { nbytes: number; tensors: number; elements: number }>;
  scopes: Scope[];
  tensors: TensorRow[];
}

/** Memory that one line of code, or one op at a line, holds. The requested bytes and the padding add up to `bytes`. */
interface Holding {
  line: string | null;
  bytes: number;
  requested_bytes: number;
  padding_bytes: number;
  buffers: number;
}
type LineRow = Holding & { owners: string[] };
type HolderRow = Holding & { owner: string; shapes: string[]; passed_to: string[] };

interface GrowthRow {
  owner: string;
  line: string | null;
  called_from: string | null;
  cause: string | null;
  bytes_per_step: number;
  bytes_per_period: number;
  steps_per_period: number;
  held_bytes: number;
  shapes: string[];
}

interface AllocatorDetails {
  name: string;
  exact: boolean;
  peak_bytes: number;
  peak_position: number | null;
  peak_time: number | null;
  scratch_bytes: number;
  padding_bytes: number;
  like_steps: number;
  notes: string[];
  lines: LineRow[];
  holders: HolderRow[];
  growth: GrowthRow[];
  scopes: Scope[];
  steps: { number: number; position: number; time: number | null; peak_bytes: number; start_bytes: number }[];
  timeline: { positions: number[]; times: number[] | null; total: number[]; owners: [string, number[]][] };
}

type FailureSize = `${"requested" | "needed" | "in_use" | "free" | "largest_hole" | "limit" | "total"}_bytes`;

interface FailureDetails extends Record<FailureSize, number | null> {
  allocator: string;
  cause: string | null;
  certain: boolean;
  line: string | null;
  answer: string;
  /** TensorFlow's own picture of the pool: a character for each hundredth. */
  map: string | null;
  lines: LineRow[];
  holders: HolderRow[];
  /** A region's number, a size, and the owner or null for a hole. */
  chunks: [number, number, string | null][];
}

interface MemoryDetails {
  answer: string[];
  notes: string[];
  is_text: boolean;
  failures: FailureDetails[];
  allocators: AllocatorDetails[];
}

type Counts = Record<"min" | "max" | "mean", number> | null;

interface FeatureRow {
  name: string;
  type: string;
  records: number;
  /** The values in a record or, for a feature list, in a step. */
  lengths: Counts;
  steps: Counts;
  bytes: number;
  share: number;
  sample: string;
  labels: string[] | null;
}

interface DatasetDetails {
  split: string | null;
  /** Null if not all were read. The features then describe the first `records_read`. */
  records: number | null;
  records_read: number;
  shards: number;
  bytes: number;
  compression: string[];
  tfds: { name: string; version: string } | null;
  notes: string[];
  damage: string[];
  damaged_ranges: number;
  features: FeatureRow[];
}
