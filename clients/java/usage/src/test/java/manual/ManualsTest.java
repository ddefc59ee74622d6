package manual;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class ManualsTest {
  private static final Pattern SNIPPET = Pattern.compile("```java\n(.*?)```", Pattern.DOTALL);

  @ParameterizedTest
  @ValueSource(strings = {"java-client.md", "spring-boot.md"})
  void everySnippetIsCodeOfThisProject(String manual) throws IOException {
    StringBuilder code = new StringBuilder();
    try (Stream<Path> files = Files.walk(Path.of("src"))) {
      for (Path file : files.filter(Files::isRegularFile).toList()) {
        code.append(squeezed(Files.readString(file)));
      }
    }
    String text = Files.readString(Path.of(System.getProperty("docs"), manual));

    assertThat(SNIPPET.matcher(text).results().map(snippet -> snippet.group(1)))
        .isNotEmpty()
        .filteredOn(snippet -> code.indexOf(squeezed(snippet)) < 0)
        .isEmpty();
  }

  private static String squeezed(String code) {
    return code.replaceAll("\\s+", "");
  }
}
