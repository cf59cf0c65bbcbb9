import java.io.*;
import java.lang.reflect.Array;
import java.util.*;
import org.apache.hadoop.io.*;

/** Writables to and from a neutral form, so that only Hadoop ever serialises them. */
final class Writables {
  /** Sent in place of a blob's length. */
  private static final int INT = -1, FLOAT = -2, BOOL = -3, NULL = -4, MAP = -5, LIST = -6,
      TEXT = -7;

  /** A class of the user's own. */
  public static final class Point implements Writable {
    int x, y;

    public void write(DataOutput out) throws IOException {
      out.writeInt(x);
      out.writeInt(y);
    }

    public void readFields(DataInput in) throws IOException {
      x = in.readInt();
      y = in.readInt();
    }
  }

  static Class<?> named(String name) throws ClassNotFoundException {
    return name.equals("Point") ? Point.class : Class.forName("org.apache.hadoop.io." + name);
  }

  @SuppressWarnings({"unchecked", "rawtypes"})
  static Writable receive(DataInputStream in) throws IOException {
    String name = in.readUTF();
    switch (name) {
      case "Text": return new Text(in.readNBytes(in.readInt()));
      case "BytesWritable": return new BytesWritable(in.readNBytes(in.readInt()));
      case "MD5Hash": return new MD5Hash(in.readNBytes(in.readInt()));
      case "ByteWritable": return new ByteWritable((byte) in.readLong());
      case "ShortWritable": return new ShortWritable((short) in.readLong());
      case "IntWritable": return new IntWritable((int) in.readLong());
      case "LongWritable": return new LongWritable(in.readLong());
      case "VIntWritable": return new VIntWritable((int) in.readLong());
      case "VLongWritable": return new VLongWritable(in.readLong());
      case "FloatWritable": return new FloatWritable((float) in.readDouble());
      case "DoubleWritable": return new DoubleWritable(in.readDouble());
      case "BooleanWritable": return new BooleanWritable(in.readLong() != 0);
      case "NullWritable": return NullWritable.get();
      case "MapWritable":
      case "SortedMapWritable":
        Map map = name.equals("MapWritable") ? new MapWritable() : new SortedMapWritable();
        for (int n = in.readInt(); n > 0; n--) map.put(receive(in), receive(in));
        return (Writable) map;
      case "ArrayPrimitiveWritable":
        int[] items = new int[in.readInt()];
        for (int i = 0; i < items.length; i++) items[i] = (int) in.readLong();
        return new ArrayPrimitiveWritable(items);
      case "Point":
        Point point = new Point();
        point.readFields(in);
        return point;
      default: throw new IllegalArgumentException("unknown Writable " + name);
    }
  }

  static void send(Object o) throws IOException {
    DataOutputStream out = Wire.out;
    if (o instanceof BinaryComparable b) {
      if (o instanceof Text) out.writeInt(TEXT);
      Wire.put(b.getBytes(), b.getLength());
    } else if (o instanceof MD5Hash h) {
      Wire.put(h.getDigest(), MD5Hash.MD5_LEN);
    } else if (o instanceof FloatWritable f) {
      send(f.get());
    } else if (o instanceof DoubleWritable d) {
      send(d.get());
    } else if (o instanceof BooleanWritable b) {
      send(b.get());
    } else if (o instanceof Float || o instanceof Double) {
      out.writeInt(FLOAT);
      out.writeDouble(((Number) o).doubleValue());
    } else if (o instanceof Boolean b) {
      out.writeInt(BOOL);
      out.writeBoolean(b);
    } else if (o instanceof NullWritable) {
      out.writeInt(NULL);
    } else if (o instanceof Map<?, ?> map) {
      out.writeInt(MAP);
      out.writeInt(map.size());
      for (Map.Entry<?, ?> e : map.entrySet()) {
        send(e.getKey());
        send(e.getValue());
      }
    } else if (o instanceof ArrayPrimitiveWritable a) {
      sendArray(a.get());
    } else if (o instanceof Point p) {
      sendArray(new int[] {p.x, p.y});
    } else {
      long n = Long.parseLong(o.toString()); // all that remains is integers
      out.writeInt(INT);
      out.writeLong(n);
    }
  }

  private static void sendArray(Object array) throws IOException {
    Wire.out.writeInt(LIST);
    Wire.out.writeInt(Array.getLength(array));
    for (int i = 0; i < Array.getLength(array); i++) send(Array.get(array, i));
  }
}
