// The C++ library's templates at work, with virtual calls and exceptions.
// build: g++ -O2 $SRC -o $OUT
#include <algorithm>
#include <cstdio>
#include <functional>
#include <map>
#include <memory>
#include <regex>
#include <stdexcept>
#include <vector>

int main(int argc, char **) {
    std::map<std::string, std::shared_ptr<std::function<int(int)>>> steps;
    std::vector<int> results;
    const std::string text = "add 3, cut 7, add 11, bad 1";
    steps["add"] = std::make_shared<std::function<int(int)>>([argc](int number) { return number + argc; });
    steps["cut"] = std::make_shared<std::function<int(int)>>([](int number) { return number / 2; });
    const std::regex step("([a-z]+) ([0-9]+)");
    for (std::sregex_iterator found(text.begin(), text.end(), step), end; found != end; ++found) {
        try {
            results.push_back((*steps.at((*found)[1]))(std::stoi((*found)[2])));
        } catch (const std::out_of_range &) {
            results.push_back(-1);
        }
    }
    try {
        results.push_back(std::regex("(unclosed").mark_count());
    } catch (const std::regex_error &) {
        std::stable_sort(results.begin(), results.end());
    }
    for (int result : results)
        printf("%d\n", result);
}
