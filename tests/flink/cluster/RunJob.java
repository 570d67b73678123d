import java.nio.file.Files;
import java.nio.file.Path;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;

/** Runs a SQL script on a Flink cluster inside this process: RunJob SCRIPT [KEY=VALUE ...]. */
public class RunJob {
    private static final Pattern SET = Pattern.compile("SET '([^']*)' = '([^']*)'");

    public static void main(String[] arguments) throws Exception {
        Configuration settings = new Configuration();
        for (int at = 1; at < arguments.length; at++) {
            String[] setting = arguments[at].split("=", 2);
            settings.setString(setting[0], setting[1]);
        }
        String script = Files.readString(Path.of(arguments[0])).replaceAll("(?m)^--.*\n", "");
        // SET belongs to Flink's SQL client.
        for (Matcher set = SET.matcher(script); set.find(); ) {
            settings.setString(set.group(1), set.group(2));
        }
        TableEnvironment tables = TableEnvironment.create(settings);
        int last = script.lastIndexOf("INSERT INTO");
        for (String statement : script.substring(0, last).split(";\n")) {
            if (!statement.isBlank() && !statement.strip().startsWith("SET ")) {
                tables.executeSql(statement);
            }
        }
        String insert = script.substring(last).strip();
        if (settings.containsKey("plan-file")) {
            tables.compilePlanSql(insert).writeToFile(settings.getString("plan-file", ""));
        }
        TableResult job = tables.executeSql(insert);
        System.out.println("the job is submitted");
        try {
            job.await();
        } catch (Exception failure) {
            failure.printStackTrace();
            System.exit(1);
        }
    }
}
