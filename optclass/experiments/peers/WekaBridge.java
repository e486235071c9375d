import java.io.*;
import java.lang.management.*;
import weka.classifiers.Classifier;
import weka.core.*;
import weka.filters.Filter;

/** Answers the requests of weka.py, one after another, until its input ends. */
public class WekaBridge {
    static final ThreadMXBean CLOCK = ManagementFactory.getThreadMXBean();

    public static void main(String[] arguments) throws Exception {
        DataInputStream in = new DataInputStream(new BufferedInputStream(System.in));
        DataOutputStream out = new DataOutputStream(new BufferedOutputStream(System.out));
        System.setOut(System.err);
        while (in.read() >= 0) {
            String[] filter = Utils.splitOptions(in.readUTF()), classifier = Utils.splitOptions(in.readUTF());
            long warmUntil = CLOCK.getCurrentThreadCpuTime() + (long) (1e9 * in.readDouble());
            Instances header = readHeader(in), train = readRows(in, header), test = readRows(in, header);
            double[] answer;
            do {
                answer = run(filter, classifier, train, test);
            } while (CLOCK.getCurrentThreadCpuTime() < warmUntil);
            for (double number : answer) out.writeDouble(number);
            out.flush();
        }
    }

    /** The seconds to fit, the seconds to predict, and the predicted classes. */
    static double[] run(String[] filterWords, String[] classifierWords, Instances train, Instances test)
            throws Exception {
        Filter filter = (Filter) create(filterWords);
        Classifier classifier = (Classifier) create(classifierWords);
        double[] answer = new double[2 + test.numInstances()];
        long start = CLOCK.getCurrentThreadCpuTime();
        if (filter != null) {
            filter.setInputFormat(train);
            train = Filter.useFilter(train, filter);
        }
        if (classifier != null) classifier.buildClassifier(train);
        long fitted = CLOCK.getCurrentThreadCpuTime();
        if (filter != null) test = Filter.useFilter(test, filter);
        for (int row = 0; classifier != null && row < test.numInstances(); row++)
            answer[2 + row] = classifier.classifyInstance(test.instance(row));
        answer[0] = (fitted - start) / 1e9;
        answer[1] = (CLOCK.getCurrentThreadCpuTime() - fitted) / 1e9;
        return answer;
    }

    static Object create(String[] words) throws Exception {
        if (words.length == 0) return null;
        return Utils.forName(Object.class, words[0], java.util.Arrays.copyOfRange(words, 1, words.length));
    }

    /** Each column is given by its number of categories, 0 if it is numeric. The last is the class. */
    static Instances readHeader(DataInputStream in) throws IOException {
        FastVector attributes = new FastVector();
        for (int columns = in.readInt(); attributes.size() < columns; ) {
            FastVector values = new FastVector();
            for (int size = in.readInt(); values.size() < size; ) values.addElement("v" + values.size());
            String name = "x" + attributes.size();
            attributes.addElement(values.size() == 0 ? new Attribute(name) : new Attribute(name, values));
        }
        Instances header = new Instances("data", attributes, 0);
        header.setClassIndex(attributes.size() - 1);
        return header;
    }

    static Instances readRows(DataInputStream in, Instances header) throws IOException {
        int count = in.readInt();
        Instances rows = new Instances(header, count);
        byte[] bytes = new byte[8 * header.numAttributes()];
        for (int row = 0; row < count; row++) {
            double[] cells = new double[header.numAttributes()];
            in.readFully(bytes);
            java.nio.ByteBuffer.wrap(bytes).asDoubleBuffer().get(cells);
            rows.add(new Instance(1, cells));
        }
        return rows;
    }
}
