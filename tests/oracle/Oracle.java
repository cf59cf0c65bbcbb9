import java.io.*;
import java.util.*;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.LocalFileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.RawLocalFileSystem;
import org.apache.hadoop.io.compress.*;
import org.apache.hadoop.mapred.JobConf;

/** Answers Python's requests with real Hadoop. A request is a letter, a name, blobs and keys. */
public final class Oracle {
  /**
   * Without its native library Hadoop starts one `ls` process per listed file, only to
   * learn owner and mode. Input formats use neither, so this leaves them at defaults.
   */
  public static final class QuickLocalFileSystem extends LocalFileSystem {
    public QuickLocalFileSystem() {
      super(new RawLocalFileSystem() {
        @Override
        public FileStatus getFileStatus(Path p) throws IOException {
          FileStatus s = super.getFileStatus(p);
          return new FileStatus(s.getLen(), s.isDirectory(), s.getReplication(),
              s.getBlockSize(), s.getModificationTime(), s.getPath());
        }
      });
    }
  }

  public static void main(String[] args) throws Exception {
    System.setOut(System.err);

    // Parse Hadoop's default XML once; keep what a local read can depend on, since
    // every request pays for copying it.
    boolean stock = Arrays.asList(args).contains("--stock");
    JobConf defaults = new JobConf();
    JobConf base = stock ? defaults : new JobConf(false);
    if (!stock) {
      for (Map.Entry<String, String> e : defaults) {
        if (e.getKey().matches("(io|file|fs\\.local|fs\\.file|mapreduce\\.input)\\..*")) {
          base.set(e.getKey(), e.getValue());
        }
      }
      base.setClass("fs.file.impl", QuickLocalFileSystem.class, FileSystem.class);
    }
    base.setLong("fs.local.block.size", 128L << 20);

    Object fsKeys = Map.of();
    for (int op; (op = Wire.in.read()) >= 0; ) {
      String name = Wire.string();
      byte[][] items = new byte[Wire.in.readInt()][];
      for (int i = 0; i < items.length; i++) items[i] = Wire.blob();
      Map<String, String> keys = new HashMap<>();
      for (int n = Wire.in.readInt(); n > 0; n--) keys.put(Wire.string(), Wire.string());
      try {
        boolean wholeJob = op == 'J';
        JobConf conf = new JobConf(wholeJob ? defaults : base);
        keys.forEach(conf::set);
        // A cached FileSystem keeps the settings it was first opened with.
        keys.keySet().removeIf(k -> !k.matches("(fs|file|io\\.file)\\..*"));
        if (wholeJob || !keys.equals(fsKeys)) FileSystem.closeAll();
        fsKeys = wholeJob ? null : keys;
        answer(op, name, items, conf);
      } catch (Exception | LinkageError | OutOfMemoryError e) {
        Wire.error(e);
      }
      Wire.out.write(Wire.END);
      Wire.out.flush();
    }
    System.exit(0);
  }

  private static void answer(int op, String name, byte[][] items, JobConf conf) throws Exception {
    switch (op) {
      case 'R', 'S' -> new Formats(name, items, conf).run(op == 'S');
      case 'r', 's' -> new Formats(name, items, conf).time(op == 's');
      case 'C' -> compress(name, items[0], conf);
      case 'W' -> SequenceFiles.write(name, items, conf);
      case 'Q' -> SequenceFiles.read(name, conf);
      case 'J' -> WordCount.run(name, items, conf);
      default -> throw new IllegalArgumentException("unknown request " + op);
    }
  }

  private static void compress(String extension, byte[] data, Configuration conf)
      throws IOException {
    CompressionCodec codec = new CompressionCodecFactory(conf).getCodec(new Path("x" + extension));
    if (codec == null) throw new IllegalArgumentException("no codec for " + extension);
    ByteArrayOutputStream packed = new ByteArrayOutputStream();
    try (OutputStream s = codec.createOutputStream(packed)) {
      s.write(data);
    }
    Wire.record(0, new org.apache.hadoop.io.BytesWritable(packed.toByteArray()));
  }
}
