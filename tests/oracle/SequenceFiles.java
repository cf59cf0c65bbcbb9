import java.io.*;
import java.util.*;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.*;
import org.apache.hadoop.io.SequenceFile.*;
import org.apache.hadoop.io.compress.CompressionCodec;
import org.apache.hadoop.util.ReflectionUtils;

/** Hadoop's own SequenceFile and MapFile writers, and its reader. */
final class SequenceFiles {
  /** The items are the key class, the value class, the records, then metadata names and values. */
  static void write(String path, byte[][] items, Configuration conf) throws Exception {
    Class<?> key = Writables.named(Wire.text(items[0]));
    Class<?> value = Writables.named(Wire.text(items[1]));
    DataInputStream records = new DataInputStream(new ByteArrayInputStream(items[2]));
    Metadata metadata = new Metadata();
    for (int i = 3; i < items.length; i += 2) metadata.set(new Text(items[i]), new Text(items[i + 1]));
    CompressionType type = CompressionType.valueOf(conf.get("oracle.compression.type"));
    Class<?> codec = Class.forName("org.apache.hadoop.io.compress." + conf.get("oracle.codec"));
    SequenceFile.Writer.Option compression = SequenceFile.Writer.compression(
        type, (CompressionCodec) ReflectionUtils.newInstance(codec, conf));

    if (conf.getBoolean("oracle.map.file", false)) {
      try (MapFile.Writer writer = new MapFile.Writer(conf, new Path(path), compression,
          MapFile.Writer.keyClass(key.asSubclass(WritableComparable.class)),
          MapFile.Writer.valueClass(value))) {
        while (records.available() > 0) {
          writer.append((WritableComparable<?>) Writables.receive(records), Writables.receive(records));
        }
      }
      return;
    }
    int syncEvery = conf.getInt("oracle.sync.every", 0);
    try (SequenceFile.Writer writer = SequenceFile.createWriter(conf, compression,
        SequenceFile.Writer.file(new Path(path)), SequenceFile.Writer.metadata(metadata),
        SequenceFile.Writer.keyClass(key), SequenceFile.Writer.valueClass(value))) {
      for (int n = 1; records.available() > 0; n++) {
        writer.append(Writables.receive(records), Writables.receive(records));
        if (syncEvery > 0 && n % syncEvery == 0) writer.sync();
      }
    }
  }

  /** Sends the header as three records, then the file's records. */
  static void read(String path, Configuration conf) throws IOException {
    try (SequenceFile.Reader reader =
        new SequenceFile.Reader(conf, SequenceFile.Reader.file(new Path(path)))) {
      CompressionCodec codec = reader.getCompressionCodec();
      Wire.record(new Text(reader.getKeyClassName()), new Text(reader.getValueClassName()));
      Wire.record(codec == null ? NullWritable.get() : new Text(codec.getClass().getSimpleName()),
          new Text(reader.getCompressionType().name()));
      Wire.record(reader.getMetadata().getMetadata(), NullWritable.get());
      while (true) {
        // Fresh objects, since a reused SortedMapWritable keeps its old entries.
        Writable key = create(reader.getKeyClass(), conf), value = create(reader.getValueClass(), conf);
        if (!reader.next(key, value)) break;
        Wire.record(key, value);
      }
    }
  }

  private static Writable create(Class<?> c, Configuration conf) {
    return (Writable) ReflectionUtils.newInstance(c, conf);
  }
}
