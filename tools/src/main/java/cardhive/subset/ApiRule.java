package cardhive.subset;

import java.util.List;
import org.objectweb.asm.Type;
import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.FieldInsnNode;
import org.objectweb.asm.tree.MethodInsnNode;

/** The applet is compiled against a JDK and the simulator, which both offer more than a card. */
final class ApiRule implements Rule {
    private static final String HOW_TO_ADD = ". If Java Card 3.0.4 has it, add it to " + ApiList.SOURCE;

    private final ApiList api;

    ApiRule(ApiList api) {
        this.api = api;
    }

    @Override
    public void check(Program program, Report report) {
        for (TypeUse use : TypeUse.allIn(program)) {
            Type type = use.element();
            if (type.getSort() == Type.OBJECT
                    && !TypeRule.isMissingOnCards(type)
                    && !program.contains(type.getInternalName())
                    && !api.hasClass(type.getClassName())) {
                report.add(use.place(), "class " + type.getClassName() + " is not listed" + HOW_TO_ADD);
            }
        }
        for (Method method : program.methods()) {
            for (AbstractInsnNode instruction : method.code()) {
                if (instruction instanceof MethodInsnNode call) {
                    checkCall(program, call, method.placeOf(call), report);
                } else if (instruction instanceof FieldInsnNode field && !program.contains(field.owner)) {
                    // The API's fields are all constants, which javac copies into the caller.
                    report.add(method.placeOf(field),
                            "cards lack field " + Names.qualified(field.owner) + "." + field.name);
                }
            }
        }
    }

    private void checkCall(Program program, MethodInsnNode call, Place place, Report report) {
        if (program.resolve(call.owner, call.name, call.desc).isPresent()) {
            return;
        }
        String signature = Names.signature(call.name, call.desc);
        List<String> owners = program.lineage(call.owner).stream()
                .filter(name -> !program.contains(name))
                .map(Names::qualified)
                .toList();
        if (owners.stream().noneMatch(owner -> api.hasMethod(owner, signature))) {
            report.add(place, "\"" + signature + "\" is not listed under " + owners.get(0) + HOW_TO_ADD);
        }
    }
}
